"""What counts as a protein sequence."""

import re
import string
from typing import Any

import numpy as np

MAX_RESIDUES = 100_000  # titin, the longest known protein, has about 35,000

_UPPER_CASE = bytes.maketrans(string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
_SPACES = string.whitespace.encode()
_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]+")
_NO_RESIDUE = re.compile(rb"[\d,;\[\]{}'\"#>=]")
_LETTERS_ONLY = (
    "Write the residues as letters: token numbers depend on a vocabulary that the file does not "
    "name"
)


class RecordError(ValueError):
    """A fault of one record, with its remedy. Packing adds the file and the record."""


class MissingLabelError(RecordError):
    """The record has no label, so packing leaves it out and counts it."""


def as_text(value: Any) -> Any:
    """Return bytes and numpy's strings as ``str``, and anything else as it is."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def field_text(value: Any) -> str:
    """Return a field that names something, such as an id; empty if it is absent."""
    return value if type(value) is str else "" if value is None else str(as_text(value))


def clean_sequence(sequence: Any) -> bytes:
    """Return one byte a residue: upper case, without spaces or a final stop."""
    if type(sequence) is not str:
        sequence = "" if sequence is None else as_text(sequence)
    if not isinstance(sequence, str):
        raise RecordError(f"the sequence is a {type(sequence).__name__}, not text. {_LETTERS_ONLY}")
    if not sequence.isascii():
        sequence = _INVISIBLE.sub("", sequence)
    residues = sequence.encode("ascii", "replace").translate(_UPPER_CASE, _SPACES)
    residues = residues.removesuffix(b"*")
    if not residues:
        raise RecordError("the sequence is empty. Fill it in or remove the record")
    if len(residues) > MAX_RESIDUES:
        raise RecordError(
            f"the sequence has {len(residues):,} residues, past the limit of {MAX_RESIDUES:,}. "
            "Check that it is one protein"
        )
    if not residues.isalpha() and (found := _NO_RESIDUE.search(residues)):
        raise RecordError(
            f"the sequence {sequence[:20]!r} holds {found[0].decode()!r}, which is no residue. "
            f"{_LETTERS_ONLY}, and mutations need data.wild_type and data.mutation_column"
        )
    return residues
