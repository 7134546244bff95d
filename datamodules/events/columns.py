"""A column of rows: a numpy array, lists of numbers, or failing that an awkward array.

Lists are flat values with offsets, so that the usual expressions run at numpy's speed.
"""

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.errors import ConfigError
from evenfeed.samplers.plan import Indices

Column = Any


def library(name: str) -> Any:
    """Import a module of the ``events`` extra."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"These event files need {error.name}. Install evenfeed with the extra `events`."
        ) from None


@dataclass(frozen=True, eq=False)
class Jagged:
    """Row ``r`` is ``values[offsets[r]:offsets[r + 1]]``; the offsets span all values."""

    values: NDArray[Any]
    offsets: Indices

    @classmethod
    def of_counts(cls, values: NDArray[Any], counts: NDArray[np.integer]) -> "Jagged":
        offsets = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=offsets[1:])
        return cls(values, offsets)

    @property
    def counts(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def matches(self, other: "Jagged") -> bool:
        return self.offsets is other.offsets or np.array_equal(self.offsets, other.offsets)


def is_awkward(value: Any) -> bool:
    return hasattr(type(value), "layout")


def to_awkward(value: Any) -> Any:
    """Convert lists, also within a Python list or tuple; leave all else as it is."""
    if isinstance(value, list | tuple):
        return type(value)(map(to_awkward, value))
    if not isinstance(value, Jagged):
        return value
    ak = library("awkward")
    content = ak.contents.NumpyArray(value.values)
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(value.offsets), content))


def simplified(value: Any) -> Any:
    """Return an awkward array as numpy or ``Jagged``, where that loses nothing."""
    if not is_awkward(value) or not hasattr(value, "ndim"):
        return value
    ak = library("awkward")
    kind = value.type.content
    is_list = isinstance(kind, ak.types.ListType)
    inner = kind.content if is_list else kind
    while not is_list and isinstance(inner, ak.types.RegularType):
        inner = inner.content
    if not isinstance(inner, ak.types.NumpyType) or inner.parameters:
        return value
    if not is_list:
        return ak.to_numpy(value)
    layout = ak.to_packed(value).layout
    return Jagged(np.asarray(layout.content.data), np.asarray(layout.offsets.data, np.int64))


def numeric(column: Column, *, missing: float = np.nan) -> Any:
    """Return numpy or ``Jagged``, with ``missing`` where an expression gave None."""
    if is_awkward(column):
        column = simplified(library("awkward").fill_none(column, missing, axis=-1))
    values = column.values if isinstance(column, Jagged) else column
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise TypeError(f"it holds {describe(column)}, not numbers or lists of numbers")
    return column


def as_lists(column: Any) -> Jagged:
    """Return numeric rows as lists; a single number is a list of one."""
    if isinstance(column, Jagged):
        return column
    return Jagged(column.reshape(-1), np.arange(len(column) + 1) * math.prod(column.shape[1:]))


def describe(column: Column) -> str:
    """Name a column's type alike for every file format."""
    if isinstance(column, Jagged):
        return f"list of {column.values.dtype.name}"
    if is_awkward(column):
        return str(column.type.content).replace("string", "text")
    if column.dtype.kind in "OSU":
        return "text"
    return column.dtype.name + (str(list(column.shape[1:])) if column.ndim > 1 else "")


def take(columns: dict[str, Column], rows: Indices) -> dict[str, Column]:
    taken = {}
    source = picks = None
    for name, column in columns.items():
        if not isinstance(column, Jagged):
            taken[name] = column[rows]
            continue
        # The lists of a row mostly have one length, and so one set of positions.
        if source is None or picks is None or not source.matches(column):
            source, counts = column, column.counts[rows]
            shifts = column.offsets[rows] - (np.cumsum(counts) - counts)
            picks = Jagged.of_counts(np.repeat(shifts, counts) + np.arange(counts.sum()), counts)
        taken[name] = Jagged(column.values[picks.values], picks.offsets)
    return taken


def concatenate(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    if all(isinstance(part, Jagged) for part in parts):
        values = np.concatenate([part.values for part in parts])
        return Jagged.of_counts(values, np.concatenate([part.counts for part in parts]))
    return library("awkward").concatenate(to_awkward(list(parts)))
