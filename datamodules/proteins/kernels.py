"""Whole-batch kernels over the store's per-residue columns."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below, new_stream, restart, uniform

_MASK = 11
_SHARE_MASKED, _SHARE_RANDOM = 0.8, 0.1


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


@njit(cache=True)
def mask_tokens(
    ids: Indices,
    rows: Indices,
    lengths: Indices,
    rate: float,
    mask: int,
    replacements: Indices,
    seed: int,
    epoch: int,
) -> Indices:
    """Hide residues of ``ids`` in place; return their true tokens, and -1 elsewhere."""
    targets = np.full(ids.shape, -1, np.int64)
    stream = new_stream(seed, epoch, 0, _MASK)
    chosen = np.empty(ids.shape[1], np.int64)
    for row, length in enumerate(lengths):
        restart(stream, seed, epoch, rows[row], _MASK)
        count = 0
        for at in range(1, length + 1):  # no branch, since it could not be predicted
            chosen[count] = at
            count += uniform(stream) < rate
        for at in chosen[:count]:
            targets[row, at], fate = ids[row, at], uniform(stream)
            other = replacements[below(stream, len(replacements))]
            unmasked = other if fate < _SHARE_MASKED + _SHARE_RANDOM else ids[row, at]
            ids[row, at] = mask if fate < _SHARE_MASKED else unmasked
    return targets


@njit(cache=True)
def contact_maps(
    points: NDArray[np.float64],
    starts: Indices,
    lengths: Indices,
    cutoff: float,
    min_separation: int,
    out: Indices,
) -> None:
    """Fill ``out`` with 1 for pairs closer than ``cutoff``, else 0; -1 where a point is NaN."""
    for row, length in enumerate(lengths):
        # One array for each axis lets the inner loop use vector instructions.
        chain = points[starts[row] : starts[row] + length]
        x, y, z = chain[:, 0].copy(), chain[:, 1].copy(), chain[:, 2].copy()
        for i in range(length):
            line, xi, yi, zi = out[row, i], x[i], y[i], z[i]
            for j in range(len(x)):
                squared = (x[j] - xi) ** 2 + (y[j] - yi) ** 2 + (z[j] - zi) ** 2
                line[j] = np.int64(squared < cutoff**2) - np.int64(squared != squared)
            line[max(i - min_separation + 1, 0) : i + min_separation] = -1
            line[length:] = -1
        out[row, length:] = -1
