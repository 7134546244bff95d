"""The DataModule of link prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap
from evenfeed.datamodules.patients.edges import ScoredEdges, SourceNodes, draw_negatives, read_edges
from evenfeed.datamodules.patients.graph import SPLITS, pair_keys
from evenfeed.datamodules.patients.graph_datamodule import GraphDataModule
from evenfeed.datamodules.storage.paths import existing_paths, named_by_stem
from evenfeed.errors import ConfigError, require_count
from evenfeed.samplers.neighbors import LinkBatchMaker
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.subgraphs import SubgraphMaker


@dataclass(kw_only=True, eq=False, repr=False)
class LinkPredictionDataModule(GraphDataModule):
    """Trains on the graph's training edges, which alone carry messages.

    ``test`` and ``predict`` are tables of edges.
    """

    #: Negatives for each training positive.
    num_negatives: int = 8

    sample_description = "the graph of the Human Phenotype Ontology"
    default_batch_size = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("num_negatives", self.num_negatives)
        if self.train is not None or self.val is not None:
            raise ConfigError(
                "Link prediction trains and validates on a graph's own edges. Set data.root=DIR."
            )

    @cached_property
    def _edges(self) -> Indices:
        return np.vstack([self.graph.edge_index, self.graph.edge_type])

    @cached_property
    def _keys(self) -> Indices:
        return pair_keys(self.graph.edge_index)

    @cached_property
    def _splits(self) -> Indices:
        """A pair that is listed in several splits, in any direction or relation, is in the last."""
        splits = np.zeros(len(self._keys), np.int64)
        for split in (1, 2):
            splits[np.isin(self._keys, self._keys[self.graph.edge_split == split])] = split
        return splits

    @cached_property
    def _given_tests(self) -> dict[str, ScoredEdges]:
        paths = {} if self.test is None else named_by_stem(self.test)
        return {name: read_edges([path], self.graph) for name, path in paths.items()}

    @cached_property
    def _is_message(self) -> Any:
        is_message = self._splits == 0
        if self._saved and not self._is_new("hold_out_papers"):
            is_message = self._saved["message_edges"].numpy().copy()
            if not self._is_new("test"):
                return is_message
        for edges in self._given_tests.values():
            is_tested = np.isin(self._keys, pair_keys(edges.edges[:2]))
            if self._saved and (is_tested & is_message).any():
                count = len(np.unique(self._keys[is_tested & is_message]))
                edges.remarks.append(f"The model was trained on {count:,} of these edges.")
            is_message &= ~is_tested
        return is_message

    @cached_property
    def _held_out(self) -> dict[str, dict[str, ScoredEdges]]:
        tested = [pair_keys(edges.edges[:2]) for edges in self._given_tests.values()]
        is_scored = (self._edges[0] != self._edges[1]) & ~np.isin(
            self._keys, np.hstack([-1, *tested])
        )

        def own(role: str) -> dict[str, ScoredEdges]:
            edges = self._edges.compress(is_scored & (self._splits == SPLITS.index(role)), axis=1)
            found = {"edges": ScoredEdges(self.graph, edges, [self.graph.source])}
            return found if edges.size else {}

        held_out = {"val": own("val"), "test": self._given_tests or own("test")}
        rng, taken = np.random.default_rng(self.seed), np.hstack([self._keys, *tested])
        for split in (*held_out["val"].values(), *held_out["test"].values()):
            split.negatives = draw_negatives(self.graph, split.edges, np.sort(taken), rng)
            taken = np.r_[taken, pair_keys(split.negative_pairs())]
        return held_out

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        if role == "predict":
            return {role: read_edges(existing_paths(self.predict or ()), self.graph)}
        if role != "train":
            return dict(self._held_out[role])
        edges = self._edges.compress(self._is_message, axis=1)
        # Avoiding held-out positives alone would tell the model which pairs they are.
        evaluated = [
            pairs
            for splits in self._held_out.values()
            for split in splits.values()
            for pairs in (split.edges[:2], split.negative_pairs())
        ]
        subgraphs = SubgraphMaker(
            edges[:2],
            edges[:2],
            self.sizes,
            num_nodes=self.graph.num_nodes,
            edge_types=edges[2],
            sample_edge_types=edges[2],
            never_negative=np.hstack([self._edges[:2, ~self._is_message], *evaluated]),
            num_negatives=self.num_negatives,
            backend=self.backend,
            seed=self.seed,
        )
        remarks = self._graph_notes
        if moved := int((self._splits != self.graph.edge_split).sum()):
            remarks.append(f"{moved:,} edge(s) were moved to a later split that has the same pair.")
        maker = LinkBatchMaker(subgraphs, np.unique(edges[0, edges[0] != edges[1]]))
        return {role: SourceNodes(self.graph, maker, edges, remarks)}

    def _learn_schema(self) -> dict[str, Any]:
        return {**super()._learn_schema(), "message_edges": torch.from_numpy(self._is_message)}

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        found = []
        for name, split in cast(dict[str, ScoredEdges], self.splits(["val", "test"])).items():
            is_shared = np.isin(pair_keys(split.edges[:2]), self._keys[self._is_message])
            ids = [split.record_id(index) for index in np.flatnonzero(is_shared)[:MAX_EXAMPLES]]
            found.append(
                Overlap(
                    kind="pairs of nodes",
                    split=name,
                    other="train",
                    count=int(is_shared.sum()),
                    total=len(split),
                    exact=True,
                    examples=[(pair, pair) for pair in ids],
                )
            )
        return found
