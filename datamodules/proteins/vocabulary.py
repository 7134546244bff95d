"""Vocabularies as look-up tables from a residue's byte to its token."""

import os
import string
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.proteins.residues import clean_sequence
from evenfeed.datamodules.storage import hub
from evenfeed.errors import ConfigError, suggestion

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"

_IUPAC = {letter: 5 + at for at, letter in enumerate("ABCDEFGHIKLMNOPQRSTUVWXYZ")}
_UNIREP = {letter: 1 + at for at, letter in enumerate("MRHKDESTNQCUGPAVIFYWLO")}
_BUILT_IN: dict[str, dict[str, Any]] = {
    "iupac": {"letters": _IUPAC, "pad": 0, "mask": 1, "cls": 2, "sep": 3, "unk": 4, "size": 30},
    "unirep": {
        "letters": _UNIREP | dict.fromkeys("XZBJ", 23),
        **{"pad": 0, "mask": None, "cls": 24, "sep": 25, "unk": 23, "size": 26},
    },
}


class Vocabulary:
    """Token ids of the residues and of the special tokens."""

    def __init__(
        self,
        name: str,
        *,
        letters: Mapping[str, int],
        pad: int,
        mask: int | None,
        cls: int,
        sep: int,
        unk: int,
        size: int,
    ) -> None:
        self.name = name
        self.letters = dict(letters)
        self.pad, self.mask, self.cls, self.sep, self.unk = pad, mask, cls, sep, unk
        self.vocab_size = size
        self.table = np.full(256, unk, np.int64)
        self.table[[ord(letter) for letter in letters]] = list(letters.values())

    @classmethod
    def of(cls, tokenizer: Any) -> "Vocabulary":
        """Take "iupac", "unirep", TAPE's tokenizer, or a transformers tokenizer, name or folder."""
        if isinstance(tokenizer, Vocabulary):
            return tokenizer
        if isinstance(tokenizer, str | os.PathLike):
            return _named(os.path.expanduser(tokenizer))
        if hasattr(tokenizer, "get_vocab"):
            return _of_transformers(tokenizer)
        if hasattr(tokenizer, "start_token"):
            return _of_tape(tokenizer)
        raise _unknown(tokenizer)

    def encode(self, sequence: str) -> NDArray[np.int64]:
        """Return cls, the residues and sep."""
        residues = np.frombuffer(clean_sequence(sequence), np.uint8)
        return np.concatenate([[self.cls], self.table[residues], [self.sep]])


def _unknown(tokenizer: Any) -> ConfigError:
    return ConfigError(
        f"Unknown tokenizer {tokenizer!r}. {suggestion(tokenizer, _BUILT_IN)} A folder or a "
        "name such as facebook/esm2_t6_8M_UR50D is loaded with transformers."
    )


@cache
def _named(name: str) -> Vocabulary:
    if name in _BUILT_IN:
        return Vocabulary(name, **_BUILT_IN[name])
    if "/" not in name and not os.path.isdir(hub.local_name(name)):
        raise _unknown(name)
    from transformers import AutoTokenizer

    with hub.loading("model.pretrained or data.tokenizer", name):
        tokenizer = AutoTokenizer.from_pretrained(hub.local_name(name), trust_remote_code=False)
    return _of_transformers(tokenizer)


def _of_tape(tokenizer: Any) -> Vocabulary:
    ids = tokenizer.vocab
    return Vocabulary(
        type(tokenizer).__name__,
        letters={token: at for token, at in ids.items() if len(token) == 1},
        pad=ids["<pad>"],
        mask=ids.get("<mask>"),
        cls=ids[tokenizer.start_token],
        sep=ids[tokenizer.stop_token],
        unk=ids.get("<unk>", ids["X"]),
        size=tokenizer.vocab_size,
    )


def _of_transformers(tokenizer: Any) -> Vocabulary:
    name, unk = tokenizer.name_or_path, tokenizer.unk_token_id
    encoded = {
        letter: tokenizer.encode(letter, add_special_tokens=False)
        for letter in string.ascii_uppercase + string.punctuation
    }
    letters = {letter: ids[0] for letter, ids in encoded.items() if len(ids) == 1 and ids != [unk]}
    # Some tokenizers, such as ProtBert's, want spaces between residues; none minds them.
    whole = tokenizer.encode(" ".join(AMINO_ACIDS))
    expected = [letters.get(letter) for letter in AMINO_ACIDS]
    if whole[1:-1] != expected or None in (unk, tokenizer.pad_token_id):
        raise ConfigError(
            f"The tokenizer of {name!r} does not give a start token, one token a residue and an "
            "end token, so labels would not line up. Use a model that does, such as ESM-2."
        )
    return Vocabulary(
        name,
        letters=letters,
        pad=tokenizer.pad_token_id,
        mask=tokenizer.mask_token_id,
        cls=whole[0],
        sep=whole[-1],
        unk=unk,
        size=len(tokenizer),
    )
