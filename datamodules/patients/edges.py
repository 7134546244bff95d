"""Splits of edges, for link prediction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash

from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.patients.graph import KnowledgeGraph, pair_keys
from evenfeed.datamodules.storage.tables import Table
from evenfeed.errors import DataError
from evenfeed.samplers.neighbors import LinkBatchMaker
from evenfeed.samplers.plan import Indices

_TRIES = 24


@dataclass(eq=False, repr=False)
class SourceNodes(BatchDataset):
    """A record is a node, which draws one of its training edges in each epoch."""

    graph: KnowledgeGraph
    maker: LinkBatchMaker
    #: Rows of source, target and relation.
    edges: Indices
    remarks: list[str]

    jobs_per_parcel = 2

    def __post_init__(self) -> None:
        self.files = [self.graph.source]

    def __len__(self) -> int:
        return len(self.maker.sources)

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Any:
        return self.maker(indices, epoch=epoch)

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.graph.node_digest.encode() + self.edges.tobytes())

    @property
    def notes(self) -> list[str]:
        return self.remarks

    def labels(self) -> Mapping[str, int]:
        return _relation_counts(self.graph, self.edges[2])

    def record_id(self, index: int) -> str:
        return self.graph.node_ids[self.maker.sources[index]]


@dataclass(eq=False, repr=False)
class ScoredEdges(BatchDataset):
    """A record is a directed edge with, for evaluation, a false target of each kind."""

    graph: KnowledgeGraph
    edges: Indices
    files: Sequence[str] = ()
    #: Rows of borrowed and of uniformly drawn targets; -1 where there is none.
    negatives: Indices | None = None
    ids: list[str] | None = None
    remarks: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.edges.shape[1]

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Any:
        edges = torch.from_numpy(self.edges.take(indices, axis=1))
        batch = {"edge_index": edges[:2], "edge_type": edges[2]}
        if self.negatives is not None:
            negatives = torch.from_numpy(self.negatives.take(indices, axis=1))
            batch |= {"negative_target": negatives[0], "uniform_target": negatives[1]}
        return batch

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.graph.node_digest.encode() + self.edges.tobytes())

    @property
    def notes(self) -> list[str]:
        lacking = 0 if self.negatives is None else int((self.negatives[0] < 0).sum())
        return self.remarks + [f"{lacking:,} edge(s) have no negative."] * bool(lacking)

    def labels(self) -> Mapping[str, int]:
        return _relation_counts(self.graph, self.edges[2])

    def record_id(self, index: int) -> str:
        if self.ids:
            return self.ids[index]
        return " ".join(self.graph.node_ids[node] for node in self.edges[:2, index])

    def negative_pairs(self) -> Indices:
        targets = np.empty((0, len(self)), np.int64) if self.negatives is None else self.negatives
        pairs = np.stack([np.broadcast_to(self.edges[0], targets.shape), targets]).reshape(2, -1)
        return pairs.compress(pairs[1] >= 0, axis=1)


def _relation_counts(graph: KnowledgeGraph, types: Indices) -> Mapping[str, int]:
    counts: Counter[str] = Counter()
    for relation, count in enumerate(np.bincount(types).tolist()):
        counts[graph.relations[relation].split(";")[1].removesuffix("_rev")] += count
    return +counts


def draw_negatives(
    graph: KnowledgeGraph, edges: Indices, taken: Indices, rng: np.random.Generator
) -> Indices:
    """Return two false targets for each edge, whose pairs are not among the sorted ``taken``.

    The first is borrowed from another edge of the relation, so that degrees give it away less;
    the second, and the first where none can be borrowed, is any node of the target's type.
    """
    sources, targets, relations = edges

    def draw(row: Indices, pool: Indices, pool_groups: Indices, groups: Indices) -> None:
        order = np.argsort(pool_groups, kind="stable")
        low = np.searchsorted(pool_groups[order], groups)
        high = np.searchsorted(pool_groups[order], groups + 1)
        for _ in range(_TRIES):
            pending = np.flatnonzero(row < 0)
            drawn = pool[order[rng.integers(low[pending], high[pending])]]
            keys = pair_keys(np.stack([sources[pending], drawn]))
            is_free = taken[np.searchsorted(taken, keys).clip(max=len(taken) - 1)] != keys
            row[pending] = np.where(is_free & (drawn != sources[pending]), drawn, -1)

    negatives, kinds = np.full((2, len(sources)), -1), graph.node_types.astype(np.int64)
    draw(negatives[0], targets, relations, relations)
    for row in negatives:
        draw(row, np.arange(graph.num_nodes), kinds, kinds[targets])
    return negatives


def read_edges(paths: Sequence[Path], graph: KnowledgeGraph) -> ScoredEdges:
    """Read tables of ``source`` and ``target``, with ``relation`` and ``id`` if needed."""
    edges, ids = [], []
    for path in paths:
        table = Table(path, expected=("source", "target"))
        ends = [table.require([n], remedy="Give each edge a row.") for n in ("source", "target")]
        relation, name = table.find(["relation"]), table.find(["id"])
        for line, row in table:
            source, target = (row[at] for at in ends)
            fitting = _fitting(graph, source, target, "" if relation is None else row[relation])
            if len(fitting) != 1:
                options = ", ".join(graph.relations[edge[2]] for edge in fitting)
                remedy = (
                    f"Add a column 'relation' with one of {options}" if fitting else "Check the ids"
                )
                raise DataError(
                    f"{path}, line {line}: {len(fitting)} relations of {graph.source} can join "
                    f"{source!r} to {target!r}. {remedy}."
                )
            edges += fitting
            ids.append(f"{source} {target}" if name is None else row[name])
    rows = np.array(edges, np.int64).reshape(-1, 3).T
    return ScoredEdges(graph, rows, files=list(map(str, paths)), ids=ids)


def _fitting(
    graph: KnowledgeGraph, source: str, target: str, wanted: str
) -> list[tuple[int, int, int]]:
    edges = []
    for number, relation in enumerate(graph.relations):
        source_kind, name, target_kind = relation.split(";")
        if wanted.lower() in (name.lower(), relation.lower()) or not (
            wanted or name.endswith("_rev")
        ):
            one, other = graph.find(source_kind, source), graph.find(target_kind, target)
            if one is not None and other is not None:
                edges.append((one, other, number))
    return edges
