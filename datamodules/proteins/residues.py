"""What counts as a protein sequence."""

import string
from typing import Any

import numpy as np

MAX_RESIDUES = 100_000  # titin, the longest known protein, has about 35,000

_UPPER_CASE = bytes.maketrans(string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
_SPACES = string.whitespace.encode()


class RecordError(ValueError):
    """A fault of one record, with its remedy. Packing adds the file and the record."""


def as_text(value: Any) -> Any:
    """Return bytes and numpy's strings as ``str``, and anything else as it is."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def clean_sequence(sequence: Any) -> bytes:
    """Return one byte a residue: upper case, without spaces or a final stop."""
    if type(sequence) is not str:
        sequence = as_text(sequence)
    if not isinstance(sequence, str):
        raise RecordError(
            f"the sequence is a {type(sequence).__name__}, not text. Token numbers depend on a "
            "vocabulary that the file does not name: write the residues as letters"
        )
    residues = sequence.encode("ascii", "replace").translate(_UPPER_CASE, _SPACES)
    residues = residues.removesuffix(b"*")
    if not residues:
        raise RecordError("the sequence is empty. Fill it in or remove the record")
    if len(residues) > MAX_RESIDUES:
        raise RecordError(
            f"the sequence has {len(residues):,} residues, past the limit of {MAX_RESIDUES:,}. "
            "Check that it is one protein"
        )
    return residues
