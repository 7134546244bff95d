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
# (k, the longest sequence that takes part). An edit destroys most 8-mers of a short sequence.
_ROUNDS = ((8, 2**31),) * 24 + ((4, 60),) * 16
_ROW_BITS = np.uint64(32)

Residues = NDArray[np.uint8]


@njit(cache=True)
def _keys(
    residues: Residues, offsets: Indices, rows: Indices, k: int, longest: int, salt: np.uint64
) -> NDArray[np.uint64]:
    """Return 32 bits of key above 32 bits of index, so that one sort orders both."""
    keys, count = np.empty(len(rows), np.uint64), 0
    window = np.uint64(0xFFFFFFFFFFFFFFFF) >> np.uint64(64 - 8 * k)
    for index, row in enumerate(rows):
        sequence = residues[offsets[row] : offsets[row + 1]]
        if not RESIDUES_PER_EDIT - 1 <= len(sequence) <= longest:
            continue
        kmer, least = np.uint64(0), np.uint64(0xFFFFFFFFFFFFFFFF)
        for letter in sequence[: k - 1]:
            kmer = kmer << np.uint64(8) | np.uint64(letter)
        for letter in sequence[k - 1 :]:
            kmer = (kmer << np.uint64(8) | np.uint64(letter)) & window
            value = (kmer ^ salt) * np.uint64(0x9E3779B97F4A7C15)
            least = min(least, (value ^ value >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))
        # The least of many hashes starts with zeros, so it is mixed once more.
        key = least * np.uint64(0x94D049BB133111EB) >> _ROW_BITS
        keys[count] = key << _ROW_BITS | np.uint64(index)
        count += 1
    return keys[:count]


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


Side = tuple[Residues, Indices, Indices]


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
    for turn, (k, longest) in enumerate(_ROUNDS):
        waiting = np.flatnonzero(found < 0)
        side = store["residues"], store.offsets("residues"), rows[waiting]
        salt = np.uint64((turn + 1) * 0xD6E8FEB86659FD93 % 2**64)
        keys = np.sort(_keys(*side, k, longest, salt))
        if len(keys):
            matches = np.full(len(waiting), -1, np.int64)
            _match(keys, side, np.sort(_keys(*other, k, longest, salt)), other, turn, matches)
            found[waiting] = matches
    return found
