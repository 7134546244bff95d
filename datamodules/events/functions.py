"""All that an expression may call. None of it touches files, runs code or draws at random."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evenfeed.datamodules.events import columns, kernels
from evenfeed.datamodules.events.columns import Jagged, library

MAX_LENGTH = 100_000

_NUMPY = """
    abs all any arange argmax argmin argsort around array asarray bool_ clip column_stack
    concatenate count_nonzero cumsum digitize e expand_dims float16 float32 float64 full full_like
    hstack inf int8 int16 int32 int64 interp isclose isin max mean median min nan nan_to_num newaxis
    ones ones_like pi prod reshape round searchsorted select sort squeeze stack std sum transpose
    uint8 uint16 uint32 uint64 var where zeros zeros_like
"""
_MATH = """
    acos acosh asin asinh atan atan2 atanh ceil cos cosh degrees e exp fabs floor hypot inf log
    log10 log1p log2 nan pi pow radians sin sinh sqrt tan tanh tau
"""
_AWKWARD = """
    Array all any argmax argmin argsort broadcast_arrays concatenate count count_nonzero drop_none
    fill_none firsts flatten from_numpy from_regular full_like is_none isclose local_index mask max
    mean min nan_to_num num ones_like pad_none prod ptp round singletons sort std sum to_numpy
    to_regular unflatten values_astype var where zeros_like zip
"""

#: What may follow a dot on a value: array methods, and the parts of a four-vector.
ATTRIBUTES = frozenset(
    """
    astype reshape shape sum to_numpy
    E deltaR deltaR2 deltaeta deltaphi energy eta m mass p phi pt px py pz rapidity theta
    """.split()  # noqa: SIM905
)
MODULES = {"np": "np", "numpy": "np", "ak": "ak", "awkward": "ak", "math": "math"}


def pad(column: Any, maxlen: int, value: float = 0, dtype: Any = "float32") -> Any:
    """Return shape (rows, maxlen), cut or filled on the right."""
    lists, slots = _slots(column, maxlen)
    out = np.full((len(lists), maxlen), value, dtype)
    real = slots < lists.counts[:, None]
    out[real] = lists.values[(lists.offsets[:-1, None] + slots)[real]]
    return out


def repeat_pad(column: Any, maxlen: int, dtype: Any = "float32") -> Any:
    """Return shape (rows, maxlen), with each row repeated until it is full."""
    lists, slots = _slots(column, maxlen)
    out = np.zeros((len(lists), maxlen), dtype)
    filled = lists.counts > 0
    out[filled] = lists.values[
        lists.offsets[:-1][filled, None] + slots % lists.counts[filled, None]
    ]
    return out


def _slots(column: Any, maxlen: int) -> tuple[Jagged, Any]:
    if not 0 < maxlen <= MAX_LENGTH:
        raise ValueError(f"the length must be from 1 to {MAX_LENGTH:,}")
    column = columns.numeric(column)
    if getattr(column, "ndim", 0) > 2:
        raise ValueError(f"rows of shape {column.shape[1:]} cannot be padded")
    return columns.as_lists(column), np.arange(maxlen)


def _concat(arrays: Any, axis: int = 0) -> Any:
    is_plain = all(isinstance(array, np.ndarray) for array in arrays)
    return (np if is_plain else library("awkward")).concatenate(arrays, axis=axis)


def _stack(arrays: Any, axis: int = 1) -> Any:
    return _concat([array[(slice(None),) * axis + (None,)] for array in arrays], axis)


def _four_vector(*names: str) -> Callable[..., Any]:
    def build(*parts: Any) -> Any:
        return library("vector").zip(dict(zip(names, parts, strict=True)))

    return build


def _hypot(first: Any, second: Any) -> Any:
    flat = [getattr(side, "ndim", 0) == 1 and side.dtype == np.float32 for side in (first, second)]
    if all(flat) and len(first) == len(second):
        return kernels.hypot(first, second)
    return np.hypot(first, second)


def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    return np.minimum(np.maximum(a, a_min), a_max)


def _numpy_names() -> dict[str, Any]:
    ufuncs = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
    return {f"np.{name}": getattr(np, name) for name in [*ufuncs, *_NUMPY.split()]}


_PLAIN: dict[str, Any] = {
    **_numpy_names(),
    **{f"math.{name}": getattr(math, name) for name in _MATH.split()},
    "abs": np.abs,
    "len": len,
    "_pad": pad,
    "_repeat_pad": repeat_pad,
    "_clip": _clip,
    "_concat": _concat,
    "_stack": _stack,
    "_batch_argsort": lambda array: library("awkward").argsort(array),
    "_batch_gather": lambda array, indices: array[indices],
    "_p4_from_pxpypze": _four_vector("px", "py", "pz", "energy"),
    "_p4_from_ptetaphie": _four_vector("pt", "eta", "phi", "energy"),
    "_p4_from_ptetaphim": _four_vector("pt", "eta", "phi", "mass"),
}
NAMES = frozenset(_PLAIN) | {f"ak.{name}" for name in _AWKWARD.split()}

#: Functions of one element at a time, and how to apply them to flat values.
ELEMENTWISE: dict[str, Any] = {
    **{
        name: value
        for name, value in _PLAIN.items()
        if isinstance(value, np.ufunc) and value.nout == 1 and value.signature is None
    },
    **{
        f"{module}.{name}": getattr(np, name)
        for module in ("np", "ak")
        for name in ("ones_like", "zeros_like", "full_like", "nan_to_num", "where")
    },
    "np.hypot": _hypot,
    "np.clip": np.clip,
    "_clip": _clip,
    "ak.values_astype": lambda array, to: array.astype(to),
}


def named(name: str) -> Any:
    """Return one of ``NAMES``. awkward is imported only by those who use it."""
    return _PLAIN[name] if name in _PLAIN else getattr(library("awkward"), name[len("ak.") :])
