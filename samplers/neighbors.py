"""SHEPHERD's ``NeighborSampler``, for link prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from evenfeed.errors import ConfigError, require_choice, require_count
from evenfeed.samplers.adjacency import require_nodes
from evenfeed.samplers.graph_loader import GraphLoader
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.subgraphs import SubgraphMaker, as_indices, count_nodes


@dataclass(frozen=True)
class LinkBatchMaker:
    subgraphs: SubgraphMaker
    sources: Indices
    transform: Callable[..., Any] | None = None

    def __call__(self, indices: Indices, *, epoch: int) -> Any:
        batch = self.subgraphs(self.sources[indices], epoch=epoch, key=int(indices[0]))
        return batch if self.transform is None else self.transform(*batch)


class NeighborSampler(GraphLoader):
    """Each source draws one supervision edge; both ends get their neighbourhood sampled.

    Batches unpack as ``batch_size, n_id, adjs``. Other keywords go to ``DataLoader``.
    """

    def __init__(
        self,
        dataset_type: str,
        edge_index: Any,
        sample_edge_index: Any,
        sizes: Sequence[int],
        node_idx: Any = None,
        num_nodes: int | None = None,
        return_e_id: bool = True,
        transform: Callable[..., Any] | None = None,
        do_filter_edges: bool = True,
        *,
        all_edge_attributes: Any = None,
        sample_edge_attributes: Any = None,
        backend: str = "numba",
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        require_choice("dataset_type", dataset_type, ("train", "val", "test"))
        require_count("num_nodes", num_nodes)
        self.dataset_type, self.sizes, self.node_idx = dataset_type, sizes, node_idx
        self.edge_index, self.sample_edge_index = edge_index, sample_edge_index
        self.return_e_id, self.transform = return_e_id, transform
        self.do_filter_edges, self.backend, self.seed = do_filter_edges, backend, seed
        self.all_edge_attributes = all_edge_attributes
        self.sample_edge_attributes = sample_edge_attributes
        sources, self.num_nodes = self._sources(num_nodes)
        subgraphs = SubgraphMaker(
            edge_index,
            sample_edge_index,
            sizes,
            num_nodes=self.num_nodes,
            edge_types=all_edge_attributes,
            sample_edge_types=sample_edge_attributes,
            return_e_id=return_e_id,
            hide_positives=do_filter_edges,
            backend=backend,
            seed=seed,
        )
        super().__init__(
            len(sources),
            LinkBatchMaker(subgraphs, sources, transform),
            is_training=dataset_type == "train",
            seed=seed,
            options=kwargs,
        )

    def _sources(self, num_nodes: int | None) -> tuple[Indices, int]:
        in_edges = num_nodes or count_nodes(self.edge_index, self.sample_edge_index)
        if self.node_idx is None:
            return np.arange(in_edges), in_edges
        chosen = torch.as_tensor(self.node_idx).cpu().numpy().ravel()
        if chosen.dtype == bool:
            if len(chosen) < in_edges or len(chosen) != (num_nodes or len(chosen)):
                raise ConfigError(
                    f"node_idx is a mask of {len(chosen)} nodes, but the graph has {in_edges}."
                )
            return np.flatnonzero(chosen), len(chosen)
        sources = as_indices("node_idx", chosen)
        num_nodes = num_nodes or max(in_edges, count_nodes(sources))
        require_nodes("node_idx", sources, num_nodes)
        return sources, num_nodes
