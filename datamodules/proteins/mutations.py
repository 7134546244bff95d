"""Sequences from a wild type and mutations such as A12G, A12G:T15* or p.[Ala12Gly;Thr15Ter]."""

import re
from functools import lru_cache
from pathlib import Path

from Bio.Data.IUPACData import protein_letters_3to1_extended

from evenfeed.datamodules.proteins.residues import RecordError, clean_sequence
from evenfeed.datamodules.storage.fasta import read_fasta
from evenfeed.datamodules.storage.paths import PathLike, existing
from evenfeed.errors import ConfigError

STOP_RULES = {
    "truncate": "hold a stop and end before it (data.stops=truncate)",
    "delete": "hold a stop, whose position alone was deleted (data.stops=delete)",
    "drop": "hold a stop (data.stops=drop)",
}
_WILD_TYPE_NAMES = frozenset({"", "WT", "_WT", "_SY", "WILDTYPE", "WILD TYPE", "WILD-TYPE", "P.="})
_LETTERS = {name.upper(): letter for name, letter in protein_letters_3to1_extended.items()}
_LETTERS |= {"TER": "*", "STOP": "*", "DEL": "", "-": ""}
_SEPARATORS = re.compile(r"(?:P\.|[\s,;:/+|_\[\]()'\"])+")
_MUTATION = re.compile(r"([A-Z*]|[A-Z]{3})(-?\d{1,9})([A-Z*=-]|[A-Z]{3}|STOP)")


def wild_type_sequence(wild_type: PathLike) -> str:
    """Return the sequence that is given as letters, or as a FASTA file of one record."""
    text = str(wild_type)
    try:
        if re.fullmatch(r"[A-Za-z\s]+\*?", text) and (len(text) > 99 or not Path(text).is_file()):
            return clean_sequence(text).decode()
        records = list(read_fasta(existing(text)))
        if len(records) != 1:
            raise RecordError(f"it holds {len(records)} FASTA records. Give one")
        return clean_sequence(records[0][1]).decode()
    except (RecordError, OSError) as error:
        problem = str(error).rstrip(".")
        raise ConfigError(
            f"data.wild_type={text[:60]} is neither a sequence nor a file of one: {problem}."
        ) from None


@lru_cache(maxsize=1 << 16)
def _substitution(text: str) -> tuple[str, int, str]:
    match = _MUTATION.fullmatch(text)
    if match:
        old, new = (_LETTERS.get(name, name) for name in (match[1], match[3]))
        if len(old) == 1 and len(new) <= 1:
            return old, int(match[2]), old if new == "=" else new
    raise RecordError(
        f"{text[:30]!r} is no mutation such as A12G, A12* or A12del. Correct it, or give the "
        "whole sequences in a column"
    )


def parse_variant(variant: str) -> list[tuple[str, int, str]]:
    """Return the old letter, position and new letter (empty if deleted) of each mutation."""
    variant = variant.strip().upper()
    if variant in _WILD_TYPE_NAMES:
        return []
    return [_substitution(part) for part in _SEPARATORS.split(variant) if part]


def count_mutations(variant: str) -> int:
    return sum(old != new for old, _, new in parse_variant(variant))


def _fits(wild_type: str, first_position: int, old: str, position: int) -> bool:
    at = position - first_position
    return 0 <= at <= len(wild_type) and (wild_type[at : at + 1] or "*") == old


class WrongWildTypeError(RecordError):
    """A mutation's old letter is not the wild type's."""


def mutate(wild_type: str, variant: str, *, first_position: int) -> str:
    """Return the mutated sequence, with * for each stop."""
    mutations = sorted(parse_variant(variant), key=lambda mutation: mutation[1])
    pieces, done = [], 0
    for old, position, new in mutations:
        at = position - first_position
        if not _fits(wild_type, first_position, old, position):
            found = wild_type[at] if 0 <= at < len(wild_type) else "no residue"
            raise WrongWildTypeError(
                f"{old}{position}{new} expects {old}, but the wild type has {found} there if its "
                f"first residue is number {first_position}"
            )
        if at < done:
            raise RecordError(f"position {position} is mutated twice. Correct it")
        if at == len(wild_type) and new != "*":
            raise RecordError(f"{old}{position}{new} reads past the stop. Give the whole sequence")
        pieces += [wild_type[done:at], new if at < len(wild_type) else ""]
        done = at + 1
    return "".join(pieces) + wild_type[done:]


def fitting_first_positions(wild_type: str, variants: list[str]) -> list[int]:
    """Return the numberings under which every old letter is the wild type's."""
    try:
        sites = {(old, position) for text in variants for old, position, _ in parse_variant(text)}
    except RecordError:
        return []
    highest = max((position for _, position in sites), default=0)
    return [
        first
        for first in range(highest - len(wild_type), highest + 1)
        if all(_fits(wild_type, first, old, position) for old, position in sites)
    ]
