"""Random draws that are a pure function of seed, epoch and record.

Kernels use SplitMix64, which is small enough to start afresh for every record and does not
change with the version of numpy.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@njit(cache=True, inline="always")
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def scrambled(keys: NDArray[np.integer], seed: int) -> NDArray[np.uint64]:
    """Return a random number for each key, regardless of the others. Splits rest on it."""
    shifted = keys.astype(np.uint64) + np.uint64((seed + 1) * int(_GOLDEN) % 2**64)
    return _mix.py_func(shifted)  # type: ignore[arg-type,return-value]


@njit(cache=True)
def restart(stream: NDArray[np.uint64], seed: int, epoch: int, key: int, purpose: int) -> None:
    """Point ``stream`` at the draws of one record or batch. Purposes keep uses independent."""
    state = _mix(np.uint64(seed) + _GOLDEN)
    state = _mix(state + np.uint64(epoch) + _GOLDEN)
    state = _mix(state + np.uint64(key) + _GOLDEN)
    stream[0] = _mix(state + np.uint64(purpose) + _GOLDEN)


@njit(cache=True)
def new_stream(seed: int, epoch: int, key: int, purpose: int) -> NDArray[np.uint64]:
    stream = np.empty(1, np.uint64)
    restart(stream, seed, epoch, key, purpose)
    return stream


@njit(cache=True, inline="always")
def uniform(stream: NDArray[np.uint64]) -> float:
    """Draw from [0, 1)."""
    stream[0] += _GOLDEN
    return float(np.int64(_mix(stream[0]) >> np.uint64(11))) * 2.0**-53


@njit(cache=True, inline="always")
def below(stream: NDArray[np.uint64], bound: int) -> int:
    """Draw from 0 to ``bound - 1``."""
    return int(uniform(stream) * bound)


@njit(cache=True)
def shuffle(stream: NDArray[np.uint64], values: NDArray[np.integer]) -> None:
    for last in range(len(values) - 1, 0, -1):
        other = below(stream, last + 1)
        values[last], values[other] = values[other], values[last]


class EpochClock:
    """The epoch to draw with, for objects that may be used in a plain ``DataLoader``."""

    def __init__(self) -> None:
        self._announced: int | None = None
        self._calls = 0

    def set_epoch(self, epoch: int) -> None:
        self._announced = epoch

    def tick(self) -> int:
        """Return the announced epoch or, if there is none, a new number on every call."""
        if self._announced is not None:
            return self._announced
        self._calls += 1
        # Workers restart from a copy of this object, but torch seeds them anew on every pass.
        worker = get_worker_info()
        return self._calls + (worker.seed % 2**30 << 32 if worker else 0)
