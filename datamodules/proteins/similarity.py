"""Finds near-equal sequences in a time that grows with their number, not with its square.

Each round gives every sequence a key, the least hash of its k-mers (MinHash), and compares it
with a few others of the same key. Every match is checked, so some may be missed but none is false.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.datamodules.storage.store import Store
from evenfeed.samplers.plan import Indices

#: One edit is allowed for so many residues of the longer sequence.
RESIDUES_PER_EDIT = 10
_CANDIDATES = 4
_SHORT_K = 3
# (k, the longest sequence that takes part). An edit destroys most 8-mers of a short sequence.
_PASSES = ((8, 2**31),) * 6 + ((_SHORT_K, 50),) * 5
_ROUNDS_PER_PASS = 4
_ODD = np.uint64(0x94D049BB133111EB)
_ROW_BITS = np.uint64(32)

Residues = NDArray[np.uint8]
#: The residues of a store, their offsets, and the rows to compare.
Side = tuple[Residues, Indices, Indices]


@njit(cache=True, inline="always")
def _least_hash(sequence: Residues, k: int, salt: np.uint64) -> np.uint64:
    kmer, least = np.uint64(0), np.uint64(0xFFFFFFFFFFFFFFFF)
    window = least >> np.uint64(64 - 8 * k)
    for at in range(len(sequence)):
        kmer = (kmer << np.uint64(8) | np.uint64(sequence[at])) & window
        if at >= k - 1:
            value = (kmer ^ salt) * np.uint64(0x9E3779B97F4A7C15)
            least = min(least, (value ^ value >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))
    return least


@njit(cache=True)
def _keys(side: Side, k: int, longest: int, salts: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a row for each salt, of 32 bits of key above 32 of index: one sort orders both."""
    residues, offsets, rows = side
    keys, count = np.empty((len(salts), len(rows)), np.uint64), 0
    for index, row in enumerate(rows):
        if not RESIDUES_PER_EDIT - 1 <= offsets[row + 1] - offsets[row] <= longest:
            continue
        sequence = residues[offsets[row] : offsets[row + 1]]
        for turn, salt in enumerate(salts):
            key = _least_hash(sequence, k, salt)
            if k == _SHORT_K:  # there are too few 3-mers for one of them to tell sequences apart
                key = key * _ODD + _least_hash(sequence, k, salt * _ODD)
            # The least of many hashes starts with zeros, so it is mixed once more.
            keys[turn, count] = key * _ODD >> _ROW_BITS << _ROW_BITS | np.uint64(index)
        count += 1
    return keys[:, :count]


@njit(cache=True)
def is_near(first: Residues, second: Residues) -> bool:
    """Bound the edit distance by following diagonals (Ukkonen), in length + edits² steps."""
    limit = max(len(first), len(second)) // RESIDUES_PER_EDIT
    goal = len(second) - len(first)
    if abs(goal) > limit:
        return False
    # How far into ``first`` each diagonal has come.
    reach = np.full(2 * limit + 3, -2, np.int64)
    reach[limit + 1] = -1
    for edits in range(limit + 1):
        low, high = max(-edits, goal - limit + edits), min(edits, goal + limit - edits)
        left = reach[low + limit]
        for diagonal in range(low, high + 1):
            slot = diagonal + limit + 1
            at = max(left, reach[slot] + 1, reach[slot + 1] + 1)
            at = min(at, len(first), len(second) - diagonal)
            while (
                at < len(first)
                and at + diagonal < len(second)
                and first[at] == second[at + diagonal]
            ):
                at += 1
            left, reach[slot] = reach[slot], at
        if reach[goal + limit + 1] == len(first):
            return True
    return False


@njit(cache=True)
def _match(
    keys: NDArray[np.uint64],
    side: Side,
    other_keys: NDArray[np.uint64],
    other: Side,
    turn: int,
    found: Indices,
) -> None:
    low_bits = np.uint64(0xFFFFFFFF)
    start = stop = 0
    for entry in keys:
        key, index = entry >> _ROW_BITS, np.int64(entry & low_bits)
        while start < len(other_keys) and other_keys[start] >> _ROW_BITS < key:
            start += 1
        stop = max(start, stop)
        while stop < len(other_keys) and other_keys[stop] >> _ROW_BITS == key:
            stop += 1
        if start == stop or found[index] >= 0:
            continue
        for attempt in range(min(stop - start, _CANDIDATES)):
            at = start + (index + turn * _CANDIDATES + attempt) % (stop - start)
            candidate = np.int64(other_keys[at] & low_bits)
            row, other_row = side[2][index], other[2][candidate]
            first = side[0][side[1][row] : side[1][row + 1]]
            if is_near(first, other[0][other[1][other_row] : other[1][other_row + 1]]):
                found[index] = candidate
                break


def near_matches(store: Store, rows: Indices, other_store: Store, other_rows: Indices) -> Indices:
    """Return for each of ``rows`` the index of a near-equal one of ``other_rows``, or -1."""
    found = np.full(len(rows), -1, np.int64)
    other = other_store["residues"], other_store.offsets("residues"), other_rows
    for number, (k, longest) in enumerate(_PASSES):
        turns = range(number * _ROUNDS_PER_PASS, (number + 1) * _ROUNDS_PER_PASS)
        salts = (np.array(turns, np.uint64) + np.uint64(1)) * np.uint64(0xD6E8FEB86659FD93)
        waiting = np.flatnonzero(found < 0)
        side = store["residues"], store.offsets("residues"), rows[waiting]
        keys = _keys(side, k, longest, salts)
        if not keys.size:
            continue
        matches, other_keys = found[waiting], _keys(other, k, longest, salts)
        for turn, own, others in zip(turns, keys, other_keys, strict=True):
            _match(np.sort(own), side, np.sort(others), other, turn, matches)
        found[waiting] = matches
    return found
