"""A graph's edges in compressed rows, which workers share."""

from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from evenfeed.errors import ConfigError
from evenfeed.samplers.plan import Indices

Entries = NDArray[np.int32]
MAX_ENTRIES = 2**31 - 1


class Adjacency:
    """Row ``r`` is ``entries[offsets[r]:offsets[r + 1]]``: (column, edge id), sorted by column.

    The two stand side by side so that a random edge costs one cache miss.
    """

    def __init__(self, rows: NDArray[Any], columns: NDArray[Any], num_nodes: int) -> None:
        if max(len(rows), num_nodes) > MAX_ENTRIES:
            raise ConfigError(f"A graph may have at most {MAX_ENTRIES:,} nodes and edges.")
        rows, columns = (np.require(ends, np.int64, ["C", "W"]) for ends in (rows, columns))
        for ends in (rows, columns):
            require_nodes("The edge list", ends, num_nodes)
        self.offsets, self.entries = _compress(rows, columns, num_nodes)
        self.max_degree = int(self.degrees.max(initial=0))
        self._shared: list[torch.Tensor] = []

    @property
    def degrees(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def rows(self) -> Indices:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.degrees)

    def edge_ids(self, rows: Indices, columns: Indices) -> Indices:
        """Return the id of an edge for each pair, or -1."""
        return _edge_ids(self.offsets, self.entries, rows, columns)

    def __getstate__(self) -> tuple[list[torch.Tensor], int]:
        # As tensors, the arrays reach all spawned workers in one block of shared memory.
        self._shared = self._shared or [torch.tensor(self.offsets), torch.tensor(self.entries)]
        return self._shared, self.max_degree

    def __setstate__(self, state: tuple[list[torch.Tensor], int]) -> None:
        tensors, self.max_degree = state
        self.offsets, self.entries = (tensor.numpy() for tensor in tensors)
        self._shared = []


def require_nodes(what: str, nodes: NDArray[Any], num_nodes: int) -> None:
    """Kernels check no bounds, so every node id from outside passes here first."""
    if nodes.size and (nodes.min() < 0 or nodes.max() >= num_nodes):
        wrong = nodes.min() if nodes.min() < 0 else nodes.max()
        raise ConfigError(
            f"{what} holds node {wrong}, but nodes are numbered 0 to {num_nodes - 1}. Correct it, "
            "or give the true number of nodes."
        )


@njit(cache=True)
def _starts(keys: Indices, num_nodes: int) -> Indices:
    offsets = np.zeros(num_nodes + 1, np.int64)
    for key in keys:
        offsets[key + 1] += 1
    return np.cumsum(offsets)


@njit(cache=True)
def _compress(rows: Indices, columns: Indices, num_nodes: int) -> tuple[Indices, Entries]:
    """Two stable counting sorts: by column, then by row."""
    column_offsets = _starts(columns, num_nodes)
    free = column_offsets.copy()
    by_column = np.empty((len(rows), 2), np.int32)
    for edge in range(len(rows)):
        slot = free[columns[edge]]
        free[columns[edge]] += 1
        by_column[slot, 0], by_column[slot, 1] = rows[edge], edge
    offsets = _starts(rows, num_nodes)
    free = offsets.copy()
    entries = np.empty((len(rows), 2), np.int32)
    for column in range(num_nodes):
        for at in range(column_offsets[column], column_offsets[column + 1]):
            slot = free[by_column[at, 0]]
            free[by_column[at, 0]] += 1
            entries[slot, 0], entries[slot, 1] = column, by_column[at, 1]
    return offsets, entries


@njit(cache=True)
def find(offsets: Indices, entries: Entries, row: int, column: int) -> int:
    """Return the first slot of a pair, or -1."""
    low, high = offsets[row], offsets[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if entries[middle, 0] < column:
            low = middle + 1
        else:
            high = middle
    return low if low < offsets[row + 1] and entries[low, 0] == column else -1


@njit(cache=True)
def _edge_ids(offsets: Indices, entries: Entries, rows: Indices, columns: Indices) -> Indices:
    found = np.empty(len(rows), np.int64)
    for pair in range(len(rows)):
        slot = find(offsets, entries, rows[pair], columns[pair])
        found[pair] = -1 if slot < 0 else entries[slot, 1]
    return found
