"""Draws positive pairs, and negatives that are no known edge."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.adjacency import Adjacency, Entries, find
from evenfeed.samplers.hops import Stream
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below

_MAX_TRIES = 32


def draw_edges(outgoing: Adjacency, sources: Indices, stream: Stream) -> Indices:
    """Return the id of one edge of each source, or -1 where it has none."""
    return _draw_edges(outgoing.offsets, outgoing.entries, sources, stream)


def borrow_negatives(
    pairs: Indices,
    relations: Indices,
    is_edge: NDArray[np.bool_],
    known: Sequence[Adjacency],
    *,
    count: int,
    stream: Stream,
) -> Indices:
    """Return ``count`` x pairs: other positives of the relation whose target fits, or -1."""
    order = np.flatnonzero(is_edge)
    order = order[np.argsort(relations[order], kind="stable")]
    bounds = np.r_[0, np.flatnonzero(np.diff(relations[order])) + 1, len(order)]
    offsets, entries = zip(*((graph.offsets, graph.entries) for graph in known), strict=True)
    return _borrow(pairs, order, bounds, offsets, entries, count, stream)


@njit(cache=True)
def _draw_edges(offsets: Indices, entries: Entries, sources: Indices, stream: Stream) -> Indices:
    edges = np.full(len(sources), -1, np.int64)
    for row, source in enumerate(sources):
        degree = offsets[source + 1] - offsets[source]
        if degree:
            edges[row] = entries[offsets[source] + below(stream, degree), 1]
    return edges


@njit(cache=True)
def _is_known(
    offsets: tuple[Indices, ...], entries: tuple[Entries, ...], one: int, other: int
) -> bool:
    for graph in range(len(offsets)):
        if find(offsets[graph], entries[graph], one, other) >= 0:
            return True
        if find(offsets[graph], entries[graph], other, one) >= 0:
            return True
    return one == other


@njit(cache=True)
def _borrow(
    pairs: Indices,
    order: Indices,
    bounds: Indices,
    offsets: tuple[Indices, ...],
    entries: tuple[Entries, ...],
    count: int,
    stream: Stream,
) -> Indices:
    lenders = np.full((count, pairs.shape[1]), -1, np.int64)
    for relation in range(len(bounds) - 1):
        group = order[bounds[relation] : bounds[relation + 1]]
        for pair in group:
            for turn in range(count):
                start = below(stream, len(group))
                for step in range(min(len(group), _MAX_TRIES)):
                    lender = group[(start + step) % len(group)]
                    if not _is_known(offsets, entries, pairs[0, pair], pairs[1, lender]):
                        lenders[turn, pair] = lender
                        break
    return lenders
