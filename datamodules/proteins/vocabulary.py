"""Vocabularies as look-up tables from a residue's byte to its token."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.proteins.residues import clean_sequence
from evenfeed.errors import require_choice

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
        """Return the vocabulary of a name or of a tokenizer object."""
        if isinstance(tokenizer, Vocabulary):
            return tokenizer
        require_choice("tokenizer", tokenizer, _BUILT_IN)
        return cls(tokenizer, **_BUILT_IN[tokenizer])

    def encode(self, sequence: str) -> NDArray[np.int64]:
        """Return cls, the residues and sep."""
        residues = np.frombuffer(clean_sequence(sequence), np.uint8)
        return np.concatenate([[self.cls], self.table[residues], [self.sep]])
