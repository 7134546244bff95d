"""Patients as flat arrays of graph nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenfeed.errors import DataError
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.subgraphs import as_indices

PAD = -1


class NodeLists(NamedTuple):
    """List ``i`` is ``values[offsets[i]:offsets[i + 1]]``."""

    values: Indices
    offsets: Indices

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "NodeLists":
        values = np.fromiter((node for nodes in lists for node in nodes), np.int64)
        return cls(values, np.cumsum([0, *map(len, lists)], dtype=np.int64))

    @classmethod
    def unpadded(cls, table: Indices) -> "NodeLists":
        return cls(table[table != PAD], np.r_[0, np.cumsum((table != PAD).sum(1))])

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def row(self, index: int) -> Indices:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def rows(self) -> list[list[int]]:
        values, offsets = self.values.tolist(), self.offsets.tolist()
        return [values[start:stop] for start, stop in pairwise(offsets)]

    def padded(self, rows: Indices) -> Indices:
        starts, stops = self.offsets[rows, None], self.offsets[rows + 1, None]
        slots = starts + np.arange((stops - starts).max(initial=0))
        table = np.full(slots.shape, PAD)
        table[slots < stops] = self.values[slots[slots < stops]]
        return table


def is_among(table: Indices, members: Indices) -> NDArray[np.bool_]:
    """Tell which entries of each padded row occur in that row of ``members``."""
    return (table[:, :, None] == members[:, None, :]).any(2) & (table != PAD)


def _distinct(name: str, values: Any) -> list[int]:
    nodes: Iterable[int] = () if values is None else as_indices(name, values).ravel().tolist()
    return list(dict.fromkeys(nodes))


@dataclass(frozen=True, eq=False, kw_only=True)
class PatientArrays:
    ids: Sequence[Any]
    phenotypes: NodeLists
    candidates: NodeLists
    genes: NodeLists
    diseases: NodeLists
    additional_labels: Sequence[Any]

    @classmethod
    def of(cls, dataset: Any) -> "PatientArrays":
        """Read a dataset of SHEPHERD's seven-part items, once."""
        if isinstance(getattr(dataset, "arrays", None), cls):
            return dataset.arrays
        ids, extras, lists = [], [], []
        for index in range(len(dataset)):
            item = dataset[index]
            if len(item) != 7:
                raise DataError(
                    f"Item {index} of patient_dataset has {len(item)} parts. It must be (phenotype"
                    "_idx, candidate_gene_idx, correct_gene_idx, disease_idx, label, "
                    "additional_labels, patient_id)."
                )
            *nodes, _, extra, name = item
            ids.append(name.item() if hasattr(name, "item") else name)
            extras.append(extra)
            lists.append([_distinct(f"Patient {name!r}", part) for part in nodes])
        columns = [NodeLists.of([patient[part] for patient in lists]) for part in range(4)]
        return cls(
            ids=ids,
            phenotypes=columns[0],
            candidates=columns[1],
            genes=columns[2],
            diseases=columns[3],
            additional_labels=extras,
        )
