"""The graph encoder, and the layers that turn its nodes into patients, genes and diseases."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Whole-graph inference goes through the edges in pieces of about this many values.
_VALUES_AT_ONCE = 1 << 22


class Gate(nn.Module):
    """Scales a branch by a learned factor that starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.factor = nn.Parameter(torch.zeros(()))
        self.unit = width**-0.5

    def forward(self, values: Tensor) -> Tensor:
        return values * (self.factor * self.unit)


class GraphEncoder(nn.Module):
    """Node embeddings under GATv2 layers, whose result a ``residual`` encoder adds to them."""

    def __init__(
        self,
        num_nodes: int,
        *,
        embedding_dim: int,
        widths: Sequence[int],
        heads: int,
        dropout: float,
        residual: bool,
    ) -> None:
        from torch_geometric.nn import GATv2Conv

        super().__init__()
        self.embedding = nn.Embedding(num_nodes, embedding_dim)
        inputs = [embedding_dim, *(width * heads for width in widths)]
        self._widths = inputs[1:]
        self.layers = nn.ModuleList(
            GATv2Conv(before, after // heads, heads) for before, after in pairwise(inputs)
        )
        self.between = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(size), nn.LeakyReLU(), nn.BatchNorm1d(size), nn.Dropout(dropout)
            )
            for size in inputs[1:-1]
        )
        self.between.append(nn.Identity())
        self.width = embedding_dim if residual else inputs[-1]
        self.branch = None
        if residual:
            self.branch = nn.Sequential(nn.Linear(inputs[-1], embedding_dim), Gate(embedding_dim))

    def forward(self, n_id: Tensor, adjs: Sequence[Any]) -> Tensor:
        """Return the embeddings of the seeds."""
        values = start = self.embedding(n_id)
        for layer, between, hop in zip(self.layers, self.between, adjs, strict=True):
            values = between(layer((values, values[: hop.size[1]]), hop.edge_index))
        return self._output(start[: len(values)], values)

    def whole_graph(self, edge_index: Tensor) -> Tensor:
        """Return every node's embedding from all its neighbours, one layer at a time."""
        values = start = self.embedding.weight
        sources, targets = edge_index[:, edge_index[1].argsort(stable=True)].to(start.device)
        for layer, between, width in zip(self.layers, self.between, self._widths, strict=True):
            step = max(_VALUES_AT_ONCE // width, 1)
            cuts = sorted({0, *targets[step::step].tolist(), len(start)})
            parts = []
            for first, last in pairwise(cuts):
                low, high = torch.searchsorted(targets, targets.new_tensor([first, last])).tolist()
                senders, local = sources[low:high].unique(return_inverse=True)
                own = values[first:last]
                edges = torch.stack([local + len(own), targets[low:high] - first])
                parts.append(between(layer((torch.cat([own, values[senders]]), own), edges)))
            values = torch.cat(parts)
        return self._output(start, values)

    def _output(self, start: Tensor, values: Tensor) -> Tensor:
        return values if self.branch is None else start + self.branch(values)


class Projection(nn.Module):
    """Two layers, to unit vectors."""

    def __init__(self, width: int, *, residual: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, width), nn.LeakyReLU(0.1), nn.Linear(width, width)
        )
        self.gate = Gate(1) if residual else None

    def forward(self, values: Tensor) -> Tensor:
        projected = self.layers(values)
        summed = projected if self.gate is None else values + self.gate(projected)
        return functional.normalize(summed, dim=-1)


class PatientEncoder(nn.Module):
    """A transformer over a patient's terms, attention pooling, and a projection."""

    def __init__(
        self, width: int, *, depth: int, heads: int, dropout: float, residual: bool
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, dropout, batch_first=True)
            for _ in range(depth)
        )
        self.gate = Gate(width) if residual else None
        self.query = nn.Parameter(torch.zeros(width))
        self.key = nn.Linear(width, width, bias=False)
        self.projection = Projection(width, residual=residual)

    def forward(self, terms: Tensor, is_padding: Tensor) -> Tensor:
        mixed = terms
        for layer in self.layers:
            mixed = layer(mixed, src_key_padding_mask=is_padding)
        mixed = mixed.masked_fill(is_padding[..., None], 0)
        attention = (self.key(mixed) @ self.query).masked_fill(is_padding, -torch.inf).softmax(1)
        values = mixed if self.gate is None else terms + self.gate(mixed)
        return self.projection((attention[..., None] * values).sum(1))
