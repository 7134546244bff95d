"""Decoded rows, scaled but not yet padded, from which batches are gathered in any order."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from evenfeed.datamodules.events import columns, functions, kernels
from evenfeed.datamodules.events.columns import Column, Jagged
from evenfeed.datamodules.events.config import Input, Variable
from evenfeed.datamodules.events.rows import Rows
from evenfeed.samplers.plan import Indices

log = logging.getLogger(__name__)
_reported: set[str] = set()

#: weaver's inputs, labels and observers.
Batch = tuple[dict[str, Any], dict[str, Any], dict[str, Any]]


class DecodedWindow:
    def __init__(
        self,
        parts: Iterable[tuple[Rows, Indices]],
        *,
        size: int,
        inputs: Mapping[str, Input],
        observers: Sequence[str],
        labelled: bool,
        spent: "DecodedWindow | None" = None,
    ) -> None:
        """``parts`` are ``size`` rows in all, each part with its record indices.

        The memory of a ``spent`` window is taken over, as touching new pages is slow.
        """
        self._inputs: dict[str, _StoredInput] = {
            name: _StoredInput(name, group, size, spent._inputs[name] if spent else None)
            for name, group in inputs.items()
        }
        labels, observed, indices = [], [], []
        for rows, records in parts:
            for stored in self._inputs.values():
                stored.add(rows)
            labels.append(rows.labels() if labelled else {})
            observed.append({name: rows[name] for name in observers})
            indices.append(records)
        self._labels, self._observers = _joined(labels), _joined(observed)
        self.record_indices: Indices = np.concatenate(indices)

    def batch(self, rows: Indices) -> Batch:
        return (
            {name: stored.gather(rows) for name, stored in self._inputs.items()},
            {name: torch.from_numpy(values[rows]) for name, values in self._labels.items()},
            {name: _handed(found) for name, found in columns.take(self._observers, rows).items()},
        )


@dataclass(frozen=True, eq=False)
class PendingBatches:
    """Batches that are padded only as they are asked for.

    A worker hands these over: padded, a window is more than twice as large, and filling that much
    shared memory takes longer than decoding.
    """

    window: DecodedWindow
    rows: list[Indices]
    with_record_index: bool

    def __iter__(self) -> Iterator[Batch]:
        for rows in self.rows:
            batch = self.window.batch(rows)
            if self.with_record_index:
                batch[2]["record_index"] = torch.from_numpy(self.window.record_indices[rows])
            yield batch

    def pin_memory(self) -> list[tuple[dict[str, Any], ...]]:
        """torch's loader calls this in its pinning thread."""
        return [tuple(map(_pinned, batch)) for batch in self]


def _pinned(part: dict[str, Any]) -> dict[str, Any]:
    return {k: v.pin_memory() if isinstance(v, torch.Tensor) else v for k, v in part.items()}


class _StoredInput:
    def __init__(self, name: str, group: Input, size: int, spent: "_StoredInput | None") -> None:
        self._name, self._group = name, group
        self._starts, self._counts = np.empty(size, np.int64), np.empty(size, np.int64)
        self._fills = np.array([0 if group.wraps else v.fill for v in group.variables], np.float32)
        self._scalings = np.array(
            [
                (0, 1, -np.inf, np.inf) if v.centre is None else (v.centre, v.scale, v.low, v.high)
                for v in group.variables
            ],
            np.float32,
        )
        self._rows = self._used = 0
        self._shape: tuple[int, ...] = ()
        self._values: kernels.Floats = spent._values if spent else np.empty(0, np.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_values": self._values[: self._used]}

    def add(self, rows: Rows) -> None:
        group = self._group
        found = [rows[variable.name] for variable in group.variables]
        with rows.blaming(f"the input {self._name}"):
            found = [columns.numeric(column) for column in found]
            if group.length and all(isinstance(x, Jagged) and x.matches(found[0]) for x in found):
                self._add_lists(rows, found, group.length)
            else:
                pairs = zip(group.variables, found, strict=True)
                self._add_dense(np.stack([self._dense(rows, *pair) for pair in pairs], axis=1))

    def gather(self, rows: Indices) -> torch.Tensor:
        out = np.empty((len(rows), len(self._fills), math.prod(self._shape)), np.float32)
        kernels.gather_padded(
            self._values, self._starts, self._counts, rows, self._fills, self._group.wraps, out
        )
        # weaver gives a lone, unpadded variable no axis of its own.
        is_lone = self._group.length is None and len(self._fills) == 1
        return torch.from_numpy(out.reshape(*out.shape[: 1 if is_lone else 2], *self._shape))

    def _add_lists(self, rows: Rows, found: list[Jagged], length: int) -> None:
        counts = np.minimum(found[0].counts, length)
        starts = self._reserve(counts, (length,))
        for number, column in enumerate(found):
            values = column.values.astype(np.float32, copy=False)
            if kernels.store_variable(
                values, column.offsets, self._scalings[number], number, starts, counts, self._values
            ):
                _report_nan(self._group.variables[number].name, rows.path)

    def _add_dense(self, values: Any) -> None:
        counts = np.full(len(values), math.prod(values.shape[2:]))
        start = self._reserve(counts, values.shape[2:])[0]
        self._values[start : self._used] = values.reshape(-1)

    def _dense(self, rows: Rows, variable: Variable, column: Any) -> Any:
        values = column.values if isinstance(column, Jagged) else column
        if variable.centre is not None:
            values = np.clip(
                (values - variable.centre) * variable.scale, variable.low, variable.high
            )
        if np.isnan(values).any():
            _report_nan(variable.name, rows.path)
        values, length = np.nan_to_num(values), self._group.length
        if isinstance(column, Jagged):
            if length is None and np.ptp(column.counts):
                raise TypeError(f"the lists of {variable.name} differ in length, so it needs one")
            values = Jagged(values, column.offsets) if length else values.reshape(len(column), -1)
        if length is None or getattr(values, "shape", ())[1:2] == (length,):
            return values
        if self._group.wraps:
            return functions.repeat_pad(values, length)
        return functions.pad(values, length, variable.fill)

    def _reserve(self, counts: Indices, shape: tuple[int, ...]) -> Indices:
        if not self._rows:
            # Room for full rows; memory that is never written costs nothing.
            self._shape = shape
            room = len(self._starts) * len(self._fills) * math.prod(shape)
            if room > len(self._values):
                self._values = np.empty(room, np.float32)
        if shape != self._shape:
            raise TypeError(f"its rows have the shapes {self._shape} and {shape}; give a length")
        sizes = counts * len(self._fills)
        stops = self._used + np.cumsum(sizes)
        place = slice(self._rows, self._rows + len(counts))
        self._starts[place], self._counts[place] = stops - sizes, counts
        self._rows, self._used = place.stop, int(stops[-1])
        return self._starts[place]


def _joined(parts: list[dict[str, Column]]) -> dict[str, Column]:
    return {name: columns.concatenate([part[name] for part in parts]) for name in parts[0]}


def _handed(column: Column) -> Any:
    """Numbers become a tensor, text a list, and lists an awkward array."""
    if isinstance(column, np.ndarray):
        return torch.from_numpy(column) if column.dtype.kind in "biuf" else column.tolist()
    if columns.describe(column).lstrip("?") == "text":
        return column.to_list()
    return columns.to_awkward(column)


def _report_nan(variable: str, path: str) -> None:
    if variable not in _reported:
        _reported.add(variable)
        log.warning("%s: %s has NaN values, which become 0. This is said once.", path, variable)
