"""Windows of long records."""

import numpy as np
from numba import njit

from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below, new_stream, restart

_CROP = 10


@njit(cache=True)
def crop(
    offsets: Indices,
    rows: Indices,
    keys: Indices,
    max_length: int,
    random: bool,
    seed: int,
    epoch: int,
) -> tuple[Indices, Indices]:
    """Return where each row's window starts in a flat column, and its length.

    ``keys`` name the draws, as records may share a row. ``max_length`` 0 keeps rows whole.
    """
    starts, lengths = np.empty_like(rows), np.empty_like(rows)
    stream = new_stream(seed, epoch, 0, _CROP)
    for at, row in enumerate(rows):
        if not 0 <= row < len(offsets) - 1:
            raise IndexError("record index out of range")
        starts[at], lengths[at] = offsets[row], offsets[row + 1] - offsets[row]
        if 0 < max_length < lengths[at]:
            if random:
                restart(stream, seed, epoch, keys[at], _CROP)
                starts[at] += below(stream, lengths[at] - max_length + 1)
            lengths[at] = max_length
    return starts, lengths
