"""The caption tokenizer: a pretrained BART's, or one of its kind learnt from the captions."""

from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from evenfeed.datamodules.audio.kernels import END_ID, PAD_ID, START_ID
from evenfeed.datamodules.storage import hub
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import ConfigError

_SPECIAL_TOKENS = {"<s>": START_ID, "<pad>": PAD_ID, "</s>": END_ID}
_MAX_LEARNT_TOKENS = 4096


class CaptionVocabulary:
    """``definition`` is the tokenizer's JSON, which travels in checkpoints."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # A caption that holds "</s>" is still text.
        self._tokenizer.encode_special_tokens = True

    @classmethod
    def learn(cls, captions: Iterable[str]) -> "CaptionVocabulary":
        """Learn byte-level BPE, which can spell any text."""
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=_MAX_LEARNT_TOKENS,
            special_tokens=list(_SPECIAL_TOKENS),
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(captions, trainer)
        return cls(tokenizer.to_str())

    @classmethod
    def pretrained(cls, name: PathLike) -> "CaptionVocabulary":
        path = hub.model_file("data.tokenizer", name, "tokenizer.json")
        with hub.loading("data.tokenizer", name):
            tokenizer = Tokenizer.from_file(str(path))
        if any(tokenizer.token_to_id(token) != at for token, at in _SPECIAL_TOKENS.items()):
            raise ConfigError(
                f"data.tokenizer={name} does not number <s>, <pad> and </s> as 0, 1 and 2. Use a "
                "BART tokenizer, such as facebook/bart-base."
            )
        return cls(tokenizer.to_str())

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def encode(self, caption: str) -> list[int]:
        return [START_ID, *self._tokenizer.encode(caption, add_special_tokens=False).ids, END_ID]

    def decode(self, tokens: list[int]) -> str:
        return " ".join(self._tokenizer.decode(tokens, skip_special_tokens=True).split())
