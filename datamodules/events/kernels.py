"""Compiled loops over particles.

A window keeps each row of an input together and unpadded, as variables x particles, so that a
shuffled batch is gathered in long reads.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.plan import Indices
from evenfeed.samplers.prefetch import prefetch

Floats = NDArray[np.float32]

_FLOATS_PER_CACHE_LINE = 16


@njit(cache=True, nogil=True)
def store_variable(
    values: Floats,
    offsets: Indices,
    scaling: Floats,
    variable: int,
    starts: Indices,
    counts: Indices,
    out: Floats,
) -> int:
    """Scale, clip and store the first ``counts`` values of each row; return how many were NaN."""
    centre, scale, low, high = scaling[0], scaling[1], scaling[2], scaling[3]
    missing = 0
    for row in range(len(counts)):
        # Unsigned positions need no check for negative indices, so the loop is vectorised.
        source = np.uint64(offsets[row])
        target = np.uint64(starts[row] + variable * counts[row])
        for at in range(np.uint64(counts[row])):
            value = (values[source + at] - centre) * scale
            value = low if value < low else value
            value = high if value > high else value
            missing += value != value
            out[target + at] = value if value == value else np.float32(0)
    return missing


@njit(cache=True)
def gather_padded(
    stored: Floats,
    starts: Indices,
    counts: Indices,
    rows: Indices,
    fills: Floats,
    wrap: bool,
    out: Floats,
) -> None:
    """Fill ``out`` (rows, variables, length), padding with ``fills`` or by repeating the row."""
    length = np.uint64(out.shape[2])
    flat = out.reshape(-1)
    target = np.uint64(0)
    for place, row in enumerate(rows):
        # The next row lies anywhere in the window; waiting for it would double the time.
        following = rows[min(place + 1, len(rows) - 1)]
        for ahead in range(0, counts[following] * len(fills), _FLOATS_PER_CACHE_LINE):
            prefetch(np.int64(stored.ctypes.data) + stored.itemsize * (starts[following] + ahead))
        source, count = np.uint64(starts[row]), np.uint64(counts[row])
        for fill in fills:
            for at in range(length):
                flat[target + at] = fill
            done = np.uint64(0)
            while count and done < length and (wrap or not done):
                for at in range(min(count, length - done)):
                    flat[target + done + at] = stored[source + at]
                done += count
            source += count
            target += length


@njit(cache=True, nogil=True)
def hypot(first: Floats, second: Floats) -> Floats:
    """``np.hypot``, which is not vectorised. Double precision rounds as the C library does."""
    out = np.empty_like(first)
    for at in range(len(out)):
        x, y = np.float64(first[at]), np.float64(second[at])
        out[at] = np.inf if (abs(x) == np.inf) | (abs(y) == np.inf) else np.sqrt(x * x + y * y)
    return out


@njit(cache=True)
def mix_rows(words: NDArray[np.uint32], offsets: Indices, hashes: NDArray[np.uint64]) -> None:
    """Fold each row's words into its hash."""
    for row in range(len(hashes)):
        state = hashes[row] + np.uint64(offsets[row + 1] - offsets[row])
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(words[at])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        hashes[row] = state
