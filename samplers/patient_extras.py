"""What a batch adds to its patients: other patients, genes and diseases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from evenfeed.samplers.patient_arrays import PAD, NodeLists
from evenfeed.samplers.plan import Indices


def with_similar_patients(
    dataset: Any,
    ids: Sequence[Any],
    indices: Indices,
    *,
    kind: str,
    count: int,
    rng: np.random.Generator,
) -> Indices:
    """Append up to ``count`` matches of each patient that are not in the batch yet."""
    added: list[int] = []
    present, index_of = set(indices.tolist()), dataset.patient_id_to_index
    for index, draws in zip(indices.tolist(), rng.random((len(indices), count)), strict=True):
        similar = dataset.get_similar_patients(ids[index], kind)
        new = sorted({index_of[name] for name in (() if similar is None else similar)} - present)
        chosen = [new.pop(int(draw * len(new))) for draw in draws[: len(new)]]
        present.update(chosen)
        added += chosen
    return np.r_[indices, np.array(added, np.int64)]


@njit(cache=True)
def with_rotating_genes(
    candidates: Indices, causal: Indices, rotation: Indices, turns: Indices, count: int
) -> Indices:
    """Append the next ``count`` genes of the rotation that a patient does not have."""
    table = np.full((len(candidates), candidates.shape[1] + count), PAD, np.int64)
    longest = 0
    for row in range(len(table)):
        table[row, : candidates.shape[1]] = candidates[row]
        length = (candidates[row] != PAD).sum()
        wanted = length + count
        for step in range(len(rotation)):
            gene = rotation[(turns[row] * count + step) % len(rotation)]
            if not ((table[row] == gene).any() or (causal[row] == gene).any()):
                table[row, length] = gene
                length += 1
            if length == wanted:
                break
        longest = max(longest, length)
    return table[:, :longest].copy()


def candidate_diseases(
    true: Indices, pool: Indices, *, count: int, pooled: bool, rng: np.random.Generator
) -> Indices:
    """Return a list for each patient or, if ``pooled``, one list dealt over the rows."""

    def drawn_with(diseases: Indices) -> Indices:
        takes_all = count < 0 or count >= len(pool)
        drawn = pool if takes_all else rng.choice(pool, count, replace=False)
        return np.union1d(drawn, diseases[diseases != PAD])

    if pooled:
        shared = drawn_with(true)
        table = np.full(-(-len(shared) // len(true)) * len(true), PAD)
        table[: len(shared)] = shared
        return np.ascontiguousarray(table.reshape(-1, len(true)).T)
    lists = [drawn_with(row) for row in true]
    offsets = np.cumsum([0, *map(len, lists)])
    return NodeLists(np.concatenate(lists), offsets).padded(np.arange(len(true)))
