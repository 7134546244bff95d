"""A caption for each clip."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import xxhash
from torch import Tensor
from transformers import BartForConditionalGeneration

from evenfeed.datamodules.audio.kernels import SPECIAL_ROWS
from evenfeed.datamodules.audio.packing import MAX_CAPTION_TOKENS
from evenfeed.datamodules.audio.vocabulary import CaptionVocabulary
from evenfeed.datamodules.storage import hub
from evenfeed.errors import ConfigError, require_count
from evenfeed.tasks import plots
from evenfeed.tasks.audio.caption_scores import caption_scores, cider_d, words
from evenfeed.tasks.audio.model import EnClapBart, new_bart
from evenfeed.tasks.base import Measurements, Task
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PLOTTED_CLASSES = 23
#: The weights that mean something only under the same codec, and under the same vocabulary.
_TIED_TO = (
    ("code_embeddings", "code_heads", "clip_projection"),
    ("shared", "embed_tokens", "lm_head", "final_logits_bias"),
)


@dataclass(kw_only=True, eq=False, repr=False)
class AudioCaptioning(Task):
    """EnCLAP's model and losses; captions are found by beam search."""

    #: A BART to start from, by Hugging Face name or folder. It replaces the next four options.
    pretrained: str | None = None
    width: int = 64
    depth: int = 1
    heads: int = 4
    dropout: float = 0.1
    label_smoothing: float = 0.2
    #: The weight of the masked-code loss.
    mcm_weight: float = 0.7
    num_beams: int = 4
    #: Tokens of a predicted caption. By default, as many as the longest training caption has.
    max_caption_tokens: int | None = None
    lr: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_options()
        schema = self.schema
        self.vocabulary = CaptionVocabulary(schema["tokenizer"])
        self.network = EnClapBart(
            self._pretrained_bart(self.pretrained) if self.pretrained else self._new_bart(),
            num_rvq=schema["num_rvq"],
            codebook_size=schema["codebook_size"],
            vector_width=schema["vector_width"],
            label_smoothing=self.label_smoothing,
            mcm_weight=self.mcm_weight,
        )
        codebooks = (schema["fitted_codec"] or {}).get("codebooks", torch.empty(0)).cpu()
        if len(codebooks):
            self.network.embed_like(codebooks)
        meanings = codebooks.numpy().tobytes(), schema["tokenizer"].encode()
        self.id_hashes: Tensor
        self.register_buffer("id_hashes", torch.tensor(list(map(xxhash.xxh32_intdigest, meanings))))

    def _check_options(self) -> None:
        for option in ("width", "depth", "heads", "num_beams"):
            require_count(option, getattr(self, option))
        require_count("max_caption_tokens", self.max_caption_tokens, minimum=3)
        if (self.max_caption_tokens or 0) > MAX_CAPTION_TOKENS:
            raise ConfigError(f"max_caption_tokens can be at most {MAX_CAPTION_TOKENS}. Lower it.")
        if self.width % self.heads:
            raise ConfigError(f"width={self.width} must be a multiple of heads={self.heads}.")
        for option in ("dropout", "label_smoothing"):
            if not 0 <= getattr(self, option) < 1:
                raise ConfigError(f"{option}={getattr(self, option)} must be from 0 to below 1.")

    def _new_bart(self) -> Any:
        return new_bart(
            vocab_size=len(self.vocabulary),
            positions=max(self.schema["max_frames"] + SPECIAL_ROWS, MAX_CAPTION_TOKENS),
            width=self.width,
            depth=self.depth,
            heads=self.heads,
            dropout=self.dropout,
        )

    def _pretrained_bart(self, name: str) -> Any:
        bart = hub.load_pretrained("model.pretrained", name, BartForConditionalGeneration)
        # Some BARTs have no row for their tokenizer's last token, <mask>.
        if abs(bart.config.vocab_size - len(self.vocabulary)) > 1:
            raise ConfigError(
                f"{name} knows {bart.config.vocab_size:,} tokens, but the captions' tokenizer has "
                f"{len(self.vocabulary):,}. Set data.tokenizer={name}."
            )
        return bart

    def _check_length(self, rows: int) -> None:
        positions = self.network.bart.config.max_position_embeddings
        if rows > positions:
            raise ConfigError(
                f"Clips may have {rows - SPECIAL_ROWS:,} frames, but this model takes "
                f"{positions - SPECIAL_ROWS:,}. Set data.max_frames={positions - SPECIAL_ROWS}."
            )

    def setup(self, stage: str) -> None:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        self._check_length(getattr(datamodule, "max_frames", 0) + SPECIAL_ROWS)

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Leave out the embeddings of another codec or vocabulary, even if their shapes fit."""
        theirs = weights.get("id_hashes", self.id_hashes).tolist()
        differing = zip(_TIED_TO, self.id_hashes.tolist(), theirs, strict=True)
        stale = {name for names, own, other in differing if own != other for name in names}
        kept = {key: value for key, value in weights.items() if not stale & set(key.split("."))}
        super().load_weights({**kept, "id_hashes": self.id_hashes} if "id_hashes" in kept else kept)

    @property
    def objective(self) -> str:
        return "cider_d"

    def loss(self, batch: dict[str, Any]) -> Tensor:
        losses: dict[str, Tensor] = self.network(**batch)
        if self._trainer is not None:
            for name in ("caption_loss", "mcm_loss"):
                self.log(f"train/{name}", losses[name], batch_size=1)
        return losses["loss"]

    def forward(self, batch: dict[str, Any]) -> tuple[list[str], list[float]]:
        """Return each clip's caption, and its probability."""
        tokens, probabilities = self.network.caption(
            batch,
            num_beams=self.num_beams,
            max_tokens=self.max_caption_tokens or self.schema["longest_caption"],
        )
        return [self.vocabulary.decode(row) for row in tokens.tolist()], probabilities.tolist()

    def measure(self, batch: dict[str, Any]) -> Measurements:
        return {"predictions": self(batch)[0], "references": list(batch["captions"])}

    def score(self, measured: Measurements) -> dict[str, float]:
        return caption_scores(measured["predictions"], measured["references"])

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        rows = zip(batch["record_index"].tolist(), *self(batch), strict=True)
        return [
            dict(zip(("record_index", "prediction", "probability"), r, strict=True)) for r in rows
        ]

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        """Draw a confusion matrix if captions act as classes, or else the clips' scores."""
        guesses = [words(caption) for caption in measured["predictions"]]
        truths = [[words(caption) for caption in each] for each in measured["references"]]
        classes = sorted({text for truth in truths for text in truth})
        if len(classes) > _MAX_PLOTTED_CLASSES or any(len(set(truth)) > 1 for truth in truths):
            scores = cider_d(guesses, truths)
            mean = sum(scores) / len(scores)
            axes.hist(scores, bins=30, range=(0, max(*scores, 1)))
            axes.axvline(mean, color="black", linestyle="--", label=f"mean {mean:.3f}")
            axes.set(xlabel="CIDEr-D of a clip's caption", ylabel="clips")
            axes.legend()
            return
        counts = torch.zeros(len(classes) + 1, len(classes) + 1, dtype=torch.int64)
        for guess, truth in zip(guesses, truths, strict=True):
            counts[classes.index(truth[0]), classes.index(guess) if guess in classes else -1] += 1
        names = _distinguishing_words(classes) + ["(other)"] * bool(counts[:, -1].any())
        plots.confusion_matrix(axes, counts[: len(names), : len(names)], names)


def _distinguishing_words(captions: list[tuple[str, ...]]) -> list[str]:
    """Drop the opening that all captions share, as an axis has room for few words."""
    shared = 0
    while all(len(c) > shared + 1 and c[shared] == captions[0][shared] for c in captions):
        shared += 1
    return ["… " * bool(shared) + " ".join(caption[shared:]) for caption in captions]
