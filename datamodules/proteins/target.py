"""What a protein task adds to its sequences: the interface of a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import Store, StoreWriter
from evenfeed.samplers.plan import Indices

IGNORE_INDEX = -1

Batch = dict[str, Any]


class Selection(NamedTuple):
    """The residues of one batch."""

    store: Store
    #: Records of the store.
    rows: Indices
    #: Where each record's crop starts in the store's per-residue columns, and its length.
    starts: Indices
    lengths: Indices
    vocabulary: Vocabulary
    seed: int
    #: Always 0 outside training.
    epoch: int


@dataclass(frozen=True)
class Target:
    """No labels. Subclasses are frozen dataclasses, whose ``repr`` enters the cache key."""

    #: Batches cost ``length ** cost_power`` of the budget for each record.
    cost_power: ClassVar[int] = 1

    @property
    def label_fields(self) -> Sequence[str]:
        """The names under which files hold the label, the most specific first."""
        return ()

    def check(self, vocabulary: Vocabulary) -> None:
        """Raise ``ConfigError`` if batches cannot be made in this vocabulary."""

    def parse(self, record: Record, length: int) -> Any:
        """Check one record's labels, raising ``RecordError``."""

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        """Append a chunk of what ``parse`` returned."""

    def fill(self, batch: Batch, selection: Selection) -> None:
        """Add this target's keys to a batch that has ``input_ids`` and ``input_mask``."""

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        """Return TAPE's tuple for a batch of one."""
        return tuple(values[0].numpy() for values in batch.values())

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        """Return the batch of some results of ``item``."""
        fills = {"input_ids": vocabulary.pad, "input_mask": 0, "targets": IGNORE_INDEX}
        return {
            key: torch.from_numpy(pad_sequences([np.asarray(value) for value in column], fill))
            for (key, fill), column in zip(fills.items(), zip(*items, strict=True), strict=False)
        }

    def for_prediction(self) -> "Target":
        """Return the target that reads unlabelled input."""
        return Target()

    def schema(self, store: Store) -> dict[str, Any]:
        """Return what a model must know of the labels, given the training store."""
        return {}

    def summary(
        self, store: Store, rows: Indices
    ) -> Mapping[str, int] | NDArray[np.floating] | None:
        """Return the count of each class, or the numeric values, for reports."""
        return None
