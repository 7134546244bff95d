"""The same draws by torch-sparse and torch-cluster, and their ``SparseTensor``."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from evenfeed.errors import ConfigError
from evenfeed.samplers.adjacency import Adjacency
from evenfeed.samplers.hops import RawHop, Stream
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import below


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"backend='torch_sparse' needs {name} ({error}). Install evenfeed with the extra "
            "'sparse', or leave the option out."
        ) from None


def is_sparse_tensor(edges: object) -> bool:
    return hasattr(edges, "sparse_sizes")


def as_sparse_tensor(edges: torch.Tensor, values: Any, size: tuple[int, int]) -> Any:
    """Return a hop transposed, as torch-geometric's layers take it."""
    return _library("torch_sparse").SparseTensor(
        row=edges[1], col=edges[0], value=values, sparse_sizes=size[::-1]
    )


@contextmanager
def _seeded(stream: Stream) -> Iterator[None]:
    # Both libraries draw from torch's global generator, which the model uses too.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(below(stream, 2**53))
        yield


class SparseBackend:
    """Stands in for ``links.draw_edges`` and ``hops.sample_hops``."""

    def __init__(self) -> None:
        _library("torch_cluster")
        _library("torch_sparse")
        self._matrices: dict[Adjacency, Any] = {}

    def _matrix(self, graph: Adjacency) -> Any:
        if graph not in self._matrices:
            columns, ids = torch.from_numpy(graph.entries.T.astype(np.int64, order="C"))
            self._matrices[graph] = _library("torch_sparse").SparseTensor(
                row=torch.from_numpy(graph.rows),
                col=columns,
                value=ids,
                sparse_sizes=(len(graph.offsets) - 1,) * 2,
                is_sorted=True,
            )
        return self._matrices[graph]

    def __reduce__(self) -> tuple[type["SparseBackend"], tuple[()]]:
        return SparseBackend, ()

    def draw_edges(self, outgoing: Adjacency, sources: Indices, stream: Stream) -> Indices:
        matrix = self._matrix(outgoing)
        rows, columns, ids = matrix.coo()
        with _seeded(stream):
            _, slots = _library("torch_cluster").random_walk(
                rows,
                columns,
                torch.from_numpy(sources),
                walk_length=1,
                coalesced=False,
                num_nodes=matrix.size(0),
                return_edge_indices=True,
            )
        slots, edges = slots[:, 0].numpy(), np.full(len(sources), -1)
        edges[slots >= 0] = ids.numpy()[slots[slots >= 0]]
        return edges

    def sample_hops(
        self,
        incoming: Adjacency,
        seeds: Indices,
        sizes: Sequence[int],
        hidden: Indices,
        stream: Stream,
    ) -> tuple[Indices, list[RawHop]]:
        matrix, nodes, hops = self._matrix(incoming), torch.from_numpy(seeds), []
        stride = matrix.size(0)
        forbidden = np.r_[hidden[0] * stride + hidden[1], hidden[1] * stride + hidden[0]]
        with _seeded(stream):
            for size in sizes:
                block, nodes = matrix.sample_adj(nodes, size, replace=False)
                targets, sources, ids = block.coo()
                edges = torch.stack([sources, targets, ids]).numpy()
                ends = nodes.numpy()[edges[:2]]
                visible = ~np.isin(ends[0] * stride + ends[1], forbidden)
                hops.append((edges.compress(visible, axis=1), block.sparse_sizes()[::-1]))
        return nodes.numpy(), hops
