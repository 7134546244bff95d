"""The options of a split, and the choice among its methods."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenfeed.datamodules.proteins import clusters, saved_splits, splits
from evenfeed.datamodules.proteins.splits import TEST, TRAIN, VAL, Split
from evenfeed.datamodules.storage.paths import PathLike, existing
from evenfeed.datamodules.storage.store import Store
from evenfeed.errors import ConfigError, DataError, require_choice, require_count

METHODS = ("column", "clusters", "mutations", "identity", "random", "none")
_DEFAULT_FRACTION = 0.1
_FEWEST_TO_SPLIT = 10


def _require_fraction(option: str, value: Any) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 <= value < 1):
        raise ConfigError(f"data.{option}={value!r} must be a fraction from 0 to below 1.")


@dataclass(kw_only=True)
class Splitter:
    """The fields are the DataModule's options of the same names."""

    split: str | None
    split_column: str | None
    split_file: PathLike | None
    cluster_file: PathLike | None
    min_identity: float
    train_mutations: int
    val_fraction: float | None
    test_fraction: float | None
    seed: int
    cache_dir: PathLike | None
    resume: str
    remarks: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if self.split is not None:
            require_choice("split", self.split, METHODS)
        require_count("train_mutations", self.train_mutations, minimum=0)
        for option in ("min_identity", "val_fraction", "test_fraction"):
            _require_fraction(option, getattr(self, option))
        if sum(self._fractions({VAL, TEST}).values()) >= 1:
            raise ConfigError("data.val_fraction and data.test_fraction leave nothing to train on.")
        if self.split == "clusters" and not self.cluster_file:
            raise ConfigError("data.split=clusters needs data.cluster_file.")
        if self.cluster_file and self.split not in (None, "clusters"):
            raise ConfigError(f"data.cluster_file has no use with data.split={self.split}.")

    @property
    def is_asked_for(self) -> bool:
        options = (self.split_column, self.split_file, self.cluster_file)
        has_options = any((*options, self.val_fraction, self.test_fraction))
        return has_options if self.split is None else self.split != "none"

    @property
    def settings(self) -> str:
        """The options that shape a split, but for the seed."""
        method = self.split, self.split_column, str(self.cluster_file), self.min_identity
        return repr((*method, self.train_mutations, self.val_fraction, self.test_fraction))

    def make(
        self,
        store: Store,
        source: str,
        *,
        unfilled: set[int],
        wild_type: str | None,
        earlier: dict[str, Any] | None,
    ) -> Split | None:
        """Split a store, drawing only the ``unfilled`` parts. ``earlier`` is a checkpoint's."""
        if self.split_file:
            return saved_splits.read_split(existing(self.split_file), store)
        if earlier and earlier["sequences"] == saved_splits.sequences_digest(store):
            if earlier.get("settings") != self.settings:
                self.remarks.append(
                    "The checkpoint's own split is used, whatever the split options now say. "
                    "data.split_file replaces it."
                )
            return saved_splits.from_plain_data(earlier, store)
        method = self._method(store, unfilled)
        if method == "none":
            return None
        if method != "column" and earlier and "codes" in earlier:
            self._refuse_second_draw(source)
        if method == "column":
            split = splits.by_column(store, source)
            present = {int(code) for code in np.unique(np.minimum(split.codes, TEST))}
            asked = {VAL: self.val_fraction, TEST: self.test_fraction}
            unfilled = {code for code in unfilled - present if asked[code]}
            if not unfilled:
                return split
        groups = splits.equal_sequences(store)
        if method == "mutations":
            counts = splits.mutation_counts(store, wild_type, source)
            split = splits.by_mutations(counts, groups, self.train_mutations, source)
            unfilled = unfilled - {TEST}
        elif method != "column":
            how = "at random, with equal sequences together"
            if method == "identity":
                how = f"by clusters of {self.min_identity:.0%} identity"
                groups = clusters.by_identity(store, groups, self.min_identity, self.cache_dir)
            elif self.cluster_file:
                how = f"by the clusters of {existing(self.cluster_file).name}"
                groups = clusters.from_cluster_file(store, groups, existing(self.cluster_file))
            elif not self.is_asked_for and groups.max() + 1 < _FEWEST_TO_SPLIT:
                self.remarks.append(
                    f"Nothing is held out of fewer than {_FEWEST_TO_SPLIT} distinct sequences, "
                    "unless data.split is set."
                )
                return None
            split = Split(how=how, codes=np.full(len(groups), TRAIN, np.int8))
        splits.hold_out(split, store, groups, self._fractions(unfilled), self.seed)
        return split

    def _method(self, store: Store, unfilled: set[int]) -> str:
        if self.split:
            return self.split
        if self.cluster_file:
            return "clusters"
        if self.split_column or splits.has_split_column(store):
            return "column"
        return "random" if self.is_asked_for or unfilled == {VAL, TEST} else "none"

    def _fractions(self, codes: set[int]) -> dict[int, float]:
        given = {TEST: self.test_fraction, VAL: self.val_fraction}
        return {
            code: fraction or _DEFAULT_FRACTION
            for code, fraction in given.items()
            if code in codes and fraction != 0
        }

    def _refuse_second_draw(self, source: str) -> None:
        problem = (
            f"{source} no longer holds the sequences that the checkpoint's split was made for, so "
            "a new draw may test on records that were trained on."
        )
        if self.resume != "next_epoch":
            raise DataError(
                f"{problem} Set data.split_file to that run's split.csv, or give data.test."
            )
        self.remarks.append(problem)
