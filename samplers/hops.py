"""Draws the neighbourhood of a batch's seeds, hop by hop."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evenfeed.samplers.adjacency import Adjacency, Entries, find
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.prefetch import prefetch
from evenfeed.samplers.randomness import below

Stream = NDArray[np.uint64]
#: Rows of local source, local target and edge id; then the numbers of sources and targets.
RawHop = tuple[Indices, tuple[int, int]]
_EDGES_AHEAD = 96


def sample_hops(
    incoming: Adjacency, seeds: Indices, sizes: Sequence[int], hidden: Indices, stream: Stream
) -> tuple[Indices, list[RawHop]]:
    """Return the nodes reached and the hops, seeds outward.

    ``hidden`` holds pairs of seeds, 2 x n. Their edges are left out before drawing, so the
    fan-out is still filled and gives no hint of them.
    """
    num_nodes, count = len(incoming.offsets) - 1, len(seeds)
    nodes = np.empty(num_nodes + count + 1, np.int64)
    nodes[:count] = seeds
    local = np.full(num_nodes, -1, np.int32)
    local[seeds] = np.arange(count)
    slots = _hidden_slots(incoming.offsets, incoming.entries, hidden)
    bounds = np.searchsorted(slots, incoming.offsets[np.stack([seeds, seeds + 1])])
    hops = []
    for size in sizes:
        fan_out = incoming.max_degree if size < 0 else size
        edges = _draw_slots(
            incoming.offsets, nodes[:count], fan_out, incoming.max_degree, slots, bounds, stream
        )
        reached = _resolve(incoming.entries, edges, nodes, count, local)
        hops.append((edges, (reached, count)))
        count = reached
    return nodes[:count].copy(), hops


@njit(cache=True)
def _hidden_slots(offsets: Indices, entries: Entries, pairs: Indices) -> Indices:
    slots = [np.int64(slot) for slot in range(0)]
    for pair in range(pairs.shape[1]):
        for side in range(2):
            row, column = pairs[side, pair], pairs[1 - side, pair]
            slot = find(offsets, entries, row, column)
            while 0 <= slot < offsets[row + 1] and entries[slot, 0] == column:
                slots.append(np.int64(slot))
                slot += 1
    return np.unique(np.array(slots))


@njit(cache=True)
def _draw_slots(
    offsets: Indices,
    targets: Indices,
    fan_out: int,
    max_degree: int,
    hidden: Indices,
    hidden_bounds: Indices,
    stream: Stream,
) -> Indices:
    """Return a hop whose last row holds slots. Edges are not read yet: a loop that does nothing
    else overlaps its cache misses."""
    starts, degrees = np.empty(len(targets), np.int64), np.empty(len(targets), np.int64)
    for row, node in enumerate(targets):
        starts[row], degrees[row] = offsets[node], offsets[node + 1] - offsets[node]
    num_seeds = hidden_bounds.shape[1]
    degrees[:num_seeds] -= hidden_bounds[1] - hidden_bounds[0]
    edges = np.empty((3, np.minimum(degrees, fan_out).sum()), np.int64)
    rows, slots = edges[1], edges[2]
    taken_by = np.full(max_degree, -1, np.int32)
    at = 0
    for row in range(len(targets)):
        start, degree, first = starts[row], degrees[row], at
        if degree <= fan_out:
            for choice in range(degree):
                rows[at], slots[at] = row, start + choice
                at += 1
        else:
            for last in range(degree - fan_out, degree):  # Floyd's sampling without replacement
                choice = below(stream, last + 1)
                choice = last if taken_by[choice] == row else choice
                taken_by[choice] = row
                rows[at], slots[at] = row, start + choice
                at += 1
        if row < num_seeds:
            for skipped in hidden[hidden_bounds[0, row] : hidden_bounds[1, row]]:
                for edge in range(first, at):
                    slots[edge] += slots[edge] >= skipped
    return edges


@njit(cache=True)
def _resolve(
    entries: Entries, edges: Indices, nodes: Indices, count: int, local: NDArray[np.int32]
) -> int:
    """Turn slots into local sources and edge ids; return the number of nodes reached."""
    sources, ids = edges[0], edges[2]
    address, stride = np.int64(entries.ctypes.data), entries.strides[0]
    for edge in range(len(ids)):
        prefetch(address + stride * ids[min(edge + _EDGES_AHEAD, len(ids) - 1)])
        slot = np.uint64(ids[edge])  # unsigned, to spare the test for a negative index
        sources[edge], ids[edge] = entries[slot, 0], entries[slot, 1]
    for edge in range(len(ids)):
        node = np.uint64(sources[edge])
        # Without a branch: whether a node is new cannot be predicted.
        place = np.int64(local[node])
        is_new = np.int64(place < 0)
        place += is_new * (count + 1)
        nodes[np.uint64(count)] = node
        local[node] = sources[edge] = place
        count += int(is_new)
    return count
