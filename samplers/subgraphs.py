"""From source nodes to a link batch: positives, negatives and the neighbourhood of both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from evenfeed.errors import ConfigError, require_choice, require_count
from evenfeed.samplers import hops, links, sparse_backend
from evenfeed.samplers.adjacency import Adjacency
from evenfeed.samplers.graph_batches import Hop, LinkBatch, TypedHop
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import new_stream

_POSITIVES, _NEGATIVES, _NEIGHBOURS = 11, 12, 13
_MAX_RELATIONS = 2**15


def as_indices(name: str, values: Any) -> Indices:
    array = values.cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ConfigError(f"{name} must hold whole numbers, not {array.dtype}.")
    return array.astype(np.int64, copy=False)


def edge_pairs(name: str, edges: Any) -> Indices:
    """Return 2 x E sources and targets. A ``SparseTensor`` is read as transposed."""
    if sparse_backend.is_sparse_tensor(edges):
        targets, sources, _ = edges.coo()
        edges = torch.stack([sources, targets])
    pairs = as_indices(name, edges)
    if pairs.ndim != 2 or len(pairs) != 2:
        raise ConfigError(f"{name} has shape {pairs.shape}, but must be 2 x edges.")
    return pairs


def count_nodes(*graphs: Any) -> int:
    """Return the fewest nodes that these edge lists and matrices allow."""
    return max(
        max(graph.sparse_sizes())
        if sparse_backend.is_sparse_tensor(graph)
        else int(as_indices("The edge list", graph).max(initial=-1)) + 1
        for graph in graphs
    )


def check_sizes(name: str, sizes: Any) -> list[int]:
    if isinstance(sizes, str) or not hasattr(sizes, "__len__") or not len(sizes):
        raise ConfigError(f"{name}={sizes!r} must list a fan-out for each hop, as in [15,10,5].")
    for size in sizes:
        require_count(f"an entry of {name}", size, minimum=-1)
    return [int(size) for size in sizes]


def _relations(name: str, values: Any, edges: str, count: int) -> NDArray[np.int16]:
    relations = as_indices(name, values)
    if relations.shape != (count,):
        raise ConfigError(
            f"{name} has shape {relations.shape}, but {edges} has {count} edges. Select the same "
            "edges from both."
        )
    if np.abs(relations).max(initial=0) >= _MAX_RELATIONS:
        raise ConfigError(f"{name} must number the relations below {_MAX_RELATIONS}.")
    return relations.astype(np.int16)


class SubgraphMaker:
    """Makes link batches as a pure function of sources, seed, epoch and key."""

    def __init__(
        self,
        edge_index: Any,
        sample_edge_index: Any,
        sizes: Sequence[int],
        *,
        num_nodes: int,
        edge_types: Any = None,
        sample_edge_types: Any = None,
        preferred_targets: Indices | None = None,
        never_negative: Indices | None = None,
        num_negatives: int = 1,
        typed_hops: bool = False,
        return_e_id: bool = True,
        hide_positives: bool = True,
        backend: str = "numba",
        seed: int = 0,
    ) -> None:
        require_choice("backend", backend, ("numba", "torch_sparse"))
        require_count("seed", seed, minimum=0)
        self.sizes, self.num_nodes, self.seed = check_sizes("sizes", sizes), num_nodes, seed
        self._num_negatives, self._hide_positives = num_negatives, hide_positives
        self._typed_hops, self._return_e_id = typed_hops, return_e_id
        self._backend = sparse_backend.SparseBackend() if backend == "torch_sparse" else None
        self._is_sparse = sparse_backend.is_sparse_tensor(edge_index)
        self._values = edge_index.storage.value() if self._is_sparse else None

        messages = edge_pairs("edge_index", edge_index)
        self._incoming = Adjacency(messages[1], messages[0], num_nodes)
        self._types = np.zeros(messages.shape[1], np.int16)
        if edge_types is not None:
            self._types = _relations(
                "all_edge_attributes", edge_types, "edge_index", messages.shape[1]
            )

        pairs = edge_pairs("sample_edge_index", sample_edge_index)
        no_loop = pairs[0] != pairs[1]
        self._supervision_types = None
        if sample_edge_types is not None:
            self._supervision_types = _relations(
                "sample_edge_attributes", sample_edge_types, "sample_edge_index", len(no_loop)
            )[no_loop]
        elif edge_types is None:
            self._supervision_types = np.zeros(no_loop.sum(), np.int16)
        pairs = pairs if no_loop.all() else pairs.compress(no_loop, axis=1)
        self._outgoing = Adjacency(pairs[0], pairs[1], num_nodes)
        self._targets = pairs[1].astype(np.int32)
        self._preferred = None
        if preferred_targets is not None:
            ids = np.flatnonzero(np.isin(pairs[1], preferred_targets))
            self._preferred = Adjacency(pairs[0, ids], pairs[1, ids], num_nodes), ids
        avoided = pairs[:, :0] if never_negative is None else never_negative
        self._known = self._incoming, self._outgoing, Adjacency(avoided[0], avoided[1], num_nodes)

    def __call__(self, sources: Indices, *, epoch: int, key: int) -> LinkBatch:
        count = len(sources)
        edges = self._draw_positives(sources, new_stream(self.seed, epoch, key, _POSITIVES))
        is_edge = edges >= 0
        pairs = np.stack([sources, sources])
        pairs[1, is_edge] = self._targets[edges[is_edge]]
        positives = pairs.compress(is_edge, axis=1)
        relations = np.zeros(count, np.int64)
        relations[is_edge] = self._relations_of(edges[is_edge], positives)
        lenders = links.borrow_negatives(
            pairs,
            relations,
            is_edge,
            self._known,
            count=self._num_negatives,
            stream=new_stream(self.seed, epoch, key, _NEGATIVES),
        ).ravel()
        nodes, raw_hops = (self._backend or hops).sample_hops(
            self._incoming,
            pairs.ravel(),
            self.sizes,
            positives if self._hide_positives else np.empty((2, 0), np.int64),
            new_stream(self.seed, epoch, key, _NEIGHBOURS),
        )
        borrowers = np.tile(np.arange(count), self._num_negatives)
        negatives = np.stack([borrowers, np.where(lenders < 0, borrowers, count + lenders)])
        return LinkBatch(
            batch_size=2 * count,
            n_id=torch.from_numpy(nodes),
            adjs=[self._hop(*raw) for raw in reversed(raw_hops)],
            pos_edge_index=torch.arange(2 * count).view(2, count),
            pos_edge_type=torch.from_numpy(relations),
            pos_mask=torch.from_numpy(is_edge),
            neg_edge_index=torch.from_numpy(negatives),
            neg_mask=torch.from_numpy(lenders >= 0),
        )

    def _draw_positives(self, sources: Indices, stream: hops.Stream) -> Indices:
        draw = (self._backend or links).draw_edges
        edges = draw(self._outgoing, sources, stream)
        if self._preferred:
            graph, ids = self._preferred
            better = draw(graph, sources, stream)
            edges[better >= 0] = ids[better[better >= 0]]
        return edges

    def _relations_of(self, edges: Indices, pairs: Indices) -> NDArray[np.integer]:
        if self._supervision_types is not None:
            return self._supervision_types[edges]
        relations = self._incoming.edge_ids(pairs[1], pairs[0])
        relations[relations >= 0] = self._types[relations[relations >= 0]]
        return relations

    def _hop(self, edges: Indices, size: tuple[int, int]) -> Hop | TypedHop:
        if self._is_sparse:  # a SparseTensor is sorted, and edge ids must follow its order
            edges = edges.take(np.lexsort(edges[:2]), axis=1)
        edge_index, ids = torch.from_numpy(edges[:2]), torch.from_numpy(edges[2])
        if self._is_sparse:
            values = None if self._values is None else self._values[ids]
            edge_index = sparse_backend.as_sparse_tensor(edge_index, values, size)
        e_id = ids if self._return_e_id else None
        if self._typed_hops:
            return TypedHop(edge_index, e_id, torch.from_numpy(_widen(self._types, edges[2])), size)
        return Hop(edge_index, e_id, size)


@njit(cache=True)
def _widen(types: NDArray[np.int16], ids: Indices) -> Indices:
    wide = np.empty(len(ids), np.int64)
    for edge in range(len(ids)):
        wide[edge] = types[np.uint64(ids[edge])]
    return wide
