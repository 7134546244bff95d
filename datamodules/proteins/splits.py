"""Divides one store into train, val and test."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.storage.store import Store
from evenfeed.datamodules.storage.tables import SPLIT_SPELLINGS
from evenfeed.errors import ConfigError, DataError
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import scrambled

LEFT_OUT = -1
TRAIN, VAL, TEST = range(3)
_ROLES = ("train", "val", "test")
_ROLE_SPELLINGS = SPLIT_SPELLINGS | dict.fromkeys(("", "nan", "na", "none", "null"), "")
_MAX_TEST_SETS = 100


@dataclass(kw_only=True)
class Split:
    """Record ``i`` is in the part ``parts[codes[i]]``, or left out."""

    #: How it was made, as in "split at random".
    how: str
    codes: NDArray[np.int8]
    #: "train", "val", and the names of the test sets.
    parts: list[str] = field(default_factory=lambda: list(_ROLES))

    def rows(self, role: str) -> dict[str, Indices]:
        """Return the records of each of a role's parts that has any."""
        codes = range(TEST, len(self.parts)) if role == "test" else [_ROLES.index(role)]
        found = {self.parts[code]: np.flatnonzero(self.codes == code) for code in codes}
        return {part: rows for part, rows in found.items() if len(rows)}

    def code(self, name: str, source: str) -> int:
        """Return the code of a part as a file spells it; test_NAME is a further test set."""
        spelling = name.strip().lower()
        part = _ROLE_SPELLINGS.get(spelling, spelling)
        is_test_set = re.fullmatch(r"test[\w-]{1,60}", part) and len(self.parts) < _MAX_TEST_SETS
        if part and part not in self.parts and not is_test_set:
            raise DataError(
                f"{source}: the split {name[:40]!r} is unknown. Write train, valid, test or "
                "test_NAME, choose another data.split_column, or set data.split=random."
            )
        if part and part not in self.parts:
            self.parts.append(part)
        return self.parts.index(part) if part else LEFT_OUT


def has_split_column(store: Store) -> bool:
    return len(store.facts["split_names"]) > 1


def by_column(store: Store, source: str) -> Split:
    if not has_split_column(store):
        raise DataError(
            f"{source} does not say which split its records are in. Add a column named split, "
            "or SET= in FASTA headers, or set data.split_column."
        )
    split = Split(how="as the file says", codes=np.empty(0, np.int8))
    codes = [split.code(name, source) for name in store.facts["split_names"]]
    split.codes = np.array(codes, np.int8)[store["split"]]
    return split


def equal_sequences(store: Store) -> Indices:
    """Number the records so that equal sequences, and no others, have equal numbers."""
    return np.unique(store["hash"], return_inverse=True)[1]


def mutation_counts(store: Store, wild_type: str | None, source: str) -> NDArray[np.int16]:
    """Take counts from the file or, where it has none, compare with the wild type."""
    counts = np.array(store["num_mutations"])
    reference = np.frombuffer((wild_type or "").encode(), np.uint8)
    for row in map(int, np.flatnonzero(counts < 0)):
        residues = store.row("residues", row)
        if len(residues) != len(reference):
            raise DataError(
                f"{source}: the mutations of {store.text('id', row)!r} cannot be "
                "counted. Give a column of mutations or num_mutations, or a data.wild_type of "
                "the same length."
            )
        counts[row] = min(np.count_nonzero(residues != reference), np.iinfo(np.int16).max)
    return counts


def by_mutations(counts: NDArray[np.int16], groups: Indices, most: int, source: str) -> Split:
    fewest = np.full(groups.max() + 1, np.iinfo(np.int16).max, np.int16)
    np.minimum.at(fewest, groups, counts)
    is_test = fewest[groups] > most
    if is_test.all() or not is_test.any():
        raise ConfigError(
            f"{source} has {fewest.min()} to {fewest.max()} mutations a record, so "
            f"data.train_mutations={most} does not divide it. Change that, or data.split."
        )
    codes = np.where(is_test, TEST, TRAIN).astype(np.int8)
    return Split(how=f"by mutation count (test has more than {most})", codes=codes)


def hold_out(
    split: Split, store: Store, groups: Indices, fractions: dict[int, float], seed: int
) -> None:
    """Move whole groups from train to other parts, each to its fraction of the present train.

    The draw depends on the sequences and the seed, and not on the order of the records.
    """
    in_train = split.codes == TRAIN
    sizes = np.bincount(groups[in_train], minlength=groups.max() + 1)
    keys = np.full(len(sizes), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(keys, groups, store["hash"])
    waiting = np.argsort(scrambled(keys, seed))
    waiting = waiting[sizes[waiting] > 0]
    codes, total = np.full(len(sizes), TRAIN, np.int8), int(sizes.sum())
    for code, fraction in fractions.items():
        if len(waiting) < 2:
            raise ConfigError(
                f"Splitting {split.how} leaves too few independent groups to fill train and "
                f"{split.parts[code]}. Choose another data.split (none trains on everything), or "
                f"set data.{split.parts[code]}_fraction=0."
            )
        taken = _filling(sizes[waiting], max(round(fraction * total), 1))
        codes[waiting[taken]] = code
        waiting = np.delete(waiting, taken)
    split.codes = np.where(in_train, codes[groups], split.codes)


def _filling(sizes: NDArray[Any], target: int) -> Indices:
    """Return the first groups that come near the target: at least one, and never all."""
    fitting = np.flatnonzero(sizes <= target)
    if not len(fitting):
        return np.array([sizes.argmin()])
    middles = np.cumsum(sizes[fitting]) - sizes[fitting] / 2
    return fitting[middles <= target][: len(sizes) - 1]
