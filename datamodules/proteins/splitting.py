"""The options of a split, and the choice among its methods."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenfeed.datamodules.proteins import clusters, saved_splits, splits
from evenfeed.datamodules.proteins.splits import TEST, TRAIN, VAL, Split
from evenfeed.datamodules.storage.paths import PathLike, existing
from evenfeed.datamodules.storage.store import Store
from evenfeed.errors import ConfigError, DataError, require_choice, require_count
from evenfeed.samplers.plan import Indices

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

    def record(self, split: Split | None, store: Store) -> dict[str, Any]:
        """Return what a checkpoint keeps, to come back to ``make`` as ``earlier``."""
        return saved_splits.as_plain_data(split, store) | self._settings()

    def _settings(self) -> dict[str, str]:
        method = self.split, self.split_column, str(self.cluster_file), self.min_identity
        sizes = self.train_mutations, self.val_fraction, self.test_fraction
        return {"file": str(self.split_file), "options": repr(method + sizes)}

    def make(
        self,
        store: Store,
        source: str,
        *,
        unfilled: set[int],
        wild_type: str | None,
        earlier: dict[str, Any] | None,
    ) -> Split | None:
        """Split a store, drawing only the ``unfilled`` parts."""
        if earlier and self._keeps(earlier, store):
            return saved_splits.from_plain_data(earlier, store)
        method = self._method(store, unfilled)
        if method == "none":
            return None
        if method in ("file", "column"):
            return self._stated(store, source, unfilled)
        if earlier and "codes" in earlier:
            self._refuse_second_draw(source)
        groups = splits.equal_sequences(store)
        if not self.is_asked_for and groups.max() + 1 < _FEWEST_TO_SPLIT:
            self.remarks.append(
                f"Nothing is held out of fewer than {_FEWEST_TO_SPLIT} distinct sequences, unless "
                "data.split is set."
            )
            return None
        if method == "mutations":
            counts = splits.mutation_counts(store, wild_type, source)
            split = splits.by_mutations(counts, groups, self.train_mutations, source)
            unfilled = unfilled - {TEST}
        else:
            how, groups = self._related(store, groups)
            split = Split(how=how, codes=np.full(len(groups), TRAIN, np.int8))
        splits.hold_out(split, store, groups, self._fractions(unfilled), self.seed)
        return split

    def _keeps(self, earlier: dict[str, Any], store: Store) -> bool:
        settings = self._settings()
        has_new_file = self.split_file and earlier["file"] != settings["file"]
        if has_new_file or earlier["sequences"] != saved_splits.sequences_digest(store):
            return False
        if earlier["options"] != settings["options"]:
            self.remarks.append(
                "The checkpoint's own split is used, whatever the split options now say. "
                "data.split_file replaces it."
            )
        return True

    def _stated(self, store: Store, source: str, unfilled: set[int]) -> Split:
        """A split that a file states is only added to where a fraction asks for it."""
        if self.split_file:
            split = saved_splits.read_split(existing(self.split_file), store)
        else:
            split = splits.by_column(store, source)
        asked = {VAL: self.val_fraction, TEST: self.test_fraction}
        present = np.unique(np.minimum(split.codes, TEST))
        if codes := {code for code in unfilled if asked[code] and code not in present}:
            groups = splits.equal_sequences(store)
            splits.hold_out(split, store, groups, self._fractions(codes), self.seed)
        return split

    def _related(self, store: Store, equal: Indices) -> tuple[str, Indices]:
        """Return the split's description and the groups that stay together."""
        if self.split == "identity":
            groups = clusters.by_identity(store, equal, self.min_identity, self.cache_dir)
            return f"by clusters of {self.min_identity:.0%} identity", groups
        if self.cluster_file:
            path = existing(self.cluster_file)
            return f"by the clusters of {path.name}", clusters.from_cluster_file(store, equal, path)
        return "at random, with equal sequences together", equal

    def _method(self, store: Store, unfilled: set[int]) -> str:
        if self.split_file:
            return "file"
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
