"""trRosetta's input features, computed on an alignment's byte matrix."""

import numpy as np
import torch
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

#: The 20 amino acids, and a gap.
STATES = 21
SITE_FEATURES, PAIR_FEATURES = 2 * STATES, STATES**2 + 1
FEATURES = 2 * SITE_FEATURES + PAIR_FEATURES

_IDENTITY = 0.8
_RIDGE = 4.5
_STATE_BITS = 5
_SMALL_MATRIX = 256

Alignment = NDArray[np.uint8]
Floats = NDArray[np.float32]


@intrinsic
def _count_bits(context, word):  # type: ignore[no-untyped-def]
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


def row_weights(msa: Alignment) -> Floats:
    """Return one over the number of rows that match each row at more than 80% of the columns."""
    depth, length = msa.shape
    # Each bit of the states goes in a plane of its own, so one word compares 64 columns.
    padded = np.zeros((depth, -(-length // 64) * 64), np.uint8)
    padded[:, :length] = msa
    bits = [np.packbits(padded & (1 << bit), axis=1).view(np.uint64) for bit in range(_STATE_BITS)]
    planes = np.ascontiguousarray(np.stack(bits).transpose(2, 0, 1))
    # In float32, as the reference compares.
    fewest_matches = int(np.float32(_IDENTITY * length)) + 1
    return (1 / _neighbours(planes, length - fewest_matches)).astype(np.float32)


@njit(cache=True)
def _neighbours(planes: NDArray[np.uint64], most_differences: int) -> NDArray[np.int64]:
    depth = planes.shape[2]
    counts, differences = np.ones(depth, np.int64), np.empty(depth, np.int64)
    for row in range(depth):
        differences[:row] = 0
        for word in range(len(planes)):
            a, b, c = planes[word, 0], planes[word, 1], planes[word, 2]
            d, e = planes[word, 3], planes[word, 4]
            ra, rb, rc, rd, re = a[row], b[row], c[row], d[row], e[row]
            for at in range(row):
                unequal = (a[at] ^ ra) | (b[at] ^ rb) | (c[at] ^ rc) | (d[at] ^ rd) | (e[at] ^ re)
                differences[at] += np.int64(_count_bits(unequal))  # type: ignore[call-arg]
        found = np.int64(0)
        for at in range(row):
            is_near = np.int64(differences[at] <= most_differences)
            counts[at] += is_near
            found += is_near
        counts[row] += found
    return counts


@njit(cache=True)
def _state_sums(msa: Alignment, weights: Floats) -> NDArray[np.float64]:
    sums = np.zeros((msa.shape[1], STATES))
    for row, weight in enumerate(weights):
        for column, state in enumerate(msa[row]):
            sums[column, state] += weight
    return sums


def site_features(msa: Alignment, weights: Floats) -> Tensor:
    """Return ``[L, 42]``: the query's one-hot, the weighted frequencies and their entropy."""
    frequencies = _state_sums(msa, weights) / weights.sum(dtype=np.float64) + 1e-9
    entropy = -(frequencies * np.log(frequencies)).sum(1, keepdims=True)
    query = np.eye(STATES)[msa[0], :-1]
    return torch.from_numpy(np.hstack([query, frequencies, entropy]).astype(np.float32))


@njit(cache=True)
def _fill_covariance(
    columns: Alignment, weights: Floats, means: NDArray[np.float64], points: float, out: Floats
) -> None:
    """Fill the blocks on and below the diagonal from weighted counts of pairs of states."""
    # The means are over ``points`` and not over the total weight, so they do not simply cancel.
    share_of_means = 2 - weights.astype(np.float64).sum() / points
    counts = np.empty((STATES, STATES))
    for i in range(len(columns)):
        for j in range(i + 1):
            counts[:] = 0
            first, second = columns[i], columns[j]
            for row in range(len(weights)):
                counts[first[row], second[row]] += weights[row]
            for a in range(STATES):
                for b in range(STATES):
                    expected = share_of_means * means[i, a] * means[j, b]
                    out[i * STATES + a, j * STATES + b] = counts[a, b] / points - expected


def _invert(matrix: Tensor) -> None:
    """Invert a positive definite matrix in place, reading only its lower triangle.

    Halving by Schur complements does the work in matrix products, at several times the speed of
    LAPACK's Cholesky inverse.
    """
    if len(matrix) <= _SMALL_MATRIX:
        matrix.copy_(torch.cholesky_inverse(torch.linalg.cholesky(matrix)))
        return
    half = len(matrix) // 2
    first, below, second = matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]
    _invert(first)
    solved = below @ first
    second.addmm_(solved, below.T, alpha=-1)
    _invert(second)
    below.addmm_(second, solved, beta=0, alpha=-1)
    first.addmm_(solved.T, below, alpha=-1)
    matrix[:half, half:] = below.T


def fill_pair_features(msa: Alignment, weights: Floats, out: Tensor) -> None:
    """Fill ``[442, L, L]`` with the blocks of the inverse covariance, and their corrected norm."""
    depth, length = msa.shape
    if depth == 1:
        out.zero_()
        return
    total = weights.sum(dtype=np.float64)
    points = total - np.sqrt(total / depth)
    covariance = np.zeros((length * STATES,) * 2, np.float32)
    means = _state_sums(msa, weights) / points
    _fill_covariance(np.ascontiguousarray(msa.T), weights, means, points, covariance)
    covariance[np.diag_indices_from(covariance)] += _RIDGE / np.sqrt(total)
    with torch.autocast("cpu", enabled=False):
        _invert(torch.from_numpy(covariance))
    norms = _spread_blocks(covariance.reshape(length, STATES, length, STATES), out.numpy())
    np.fill_diagonal(norms, 0)
    corrected = norms - np.outer(norms.sum(1), norms.sum(0)) / (norms.sum() or 1)
    np.fill_diagonal(corrected, 0)
    out[-1] = torch.from_numpy(corrected)


@njit(cache=True)
def _spread_blocks(inverse: Floats, out: Floats) -> NDArray[np.float64]:
    """Make each pair of states a channel; return the blocks' norms without the gap state."""
    length = len(inverse)
    squares = np.zeros((length, length))
    for i in range(length):
        for a in range(STATES):
            for b in range(STATES):
                line, counted = out[a * STATES + b, i], max(a, b) < STATES - 1
                for j in range(length):
                    line[j] = inverse[i, a, j, b]
                if counted:
                    for j in range(length):
                        squares[i, j] += line[j] ** 2
    return np.sqrt(squares)


def featurize(msa: Alignment) -> Tensor:
    """Return float32 ``[526, L, L]``: the features of residue i, of residue j, and of the pair."""
    weights, length = row_weights(msa), msa.shape[1]
    features = torch.from_numpy(np.empty((FEATURES, length, length), np.float32))
    sites = site_features(msa, weights).T.contiguous()
    features[:SITE_FEATURES] = sites[:, :, None]
    features[SITE_FEATURES : 2 * SITE_FEATURES] = sites[:, None, :]
    fill_pair_features(msa, weights, features[2 * SITE_FEATURES :])
    return features
