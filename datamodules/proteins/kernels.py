"""Whole-batch kernels over the store's per-residue columns."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below, new_stream, restart

_CROP = 10


@njit(cache=True)
def crop(
    offsets: Indices, rows: Indices, max_length: int, random: bool, seed: int, epoch: int
) -> tuple[Indices, Indices]:
    """Return each row's first residue and length; ``max_length`` 0 keeps rows whole."""
    starts, lengths = np.empty_like(rows), np.empty_like(rows)
    stream = new_stream(seed, epoch, 0, _CROP)
    for at, row in enumerate(rows):
        if not 0 <= row < len(offsets) - 1:
            raise IndexError("record index out of range")
        starts[at], lengths[at] = offsets[row], offsets[row + 1] - offsets[row]
        if 0 < max_length < lengths[at]:
            if random:
                restart(stream, seed, epoch, row, _CROP)
                starts[at] += below(stream, lengths[at] - max_length + 1)
            lengths[at] = max_length
    return starts, lengths


@njit(cache=True)
def tokenize(
    residues: NDArray[np.uint8],
    starts: Indices,
    lengths: Indices,
    table: Indices,
    cls: int,
    sep: int,
    pad: int,
) -> tuple[Indices, Indices]:
    """Return ``input_ids`` and ``input_mask``, each ``[rows, longest + 2]``."""
    shape = (len(starts), lengths.max() + 2)
    ids, mask = np.empty(shape, np.int64), np.empty(shape, np.int64)
    for row, length in enumerate(lengths):
        source, tokens = residues[starts[row] : starts[row] + length], ids[row, 1:]
        for at in range(len(source)):
            tokens[at] = table[source[at]]
        ids[row, 0], ids[row, length + 1] = cls, sep
        ids[row, length + 2 :] = pad
        mask[row, : length + 2] = 1
        mask[row, length + 2 :] = 0
    return ids, mask


@njit(cache=True)
def pad_labels(labels: NDArray[np.integer], starts: Indices, lengths: Indices) -> Indices:
    """Return labels aligned with ``tokenize``, -1 elsewhere."""
    out = np.empty((len(starts), lengths.max() + 2), np.int64)
    for row, length in enumerate(lengths):
        source, targets = labels[starts[row] : starts[row] + length], out[row, 1:]
        for at in range(len(source)):
            targets[at] = source[at]
        out[row, 0] = -1
        out[row, length + 1 :] = -1
    return out
