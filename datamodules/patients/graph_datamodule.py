"""What the four graph tasks' DataModules share: the graph, and keeping papers out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.datamodules.patients import loading
from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.records import read_patients
from evenfeed.datamodules.storage.paths import PathLike, Paths
from evenfeed.errors import ConfigError, require_choice
from evenfeed.samplers.plan import Sampler
from evenfeed.samplers.subgraphs import check_sizes

_INPUTS = ("root", "val", "test", "gene_table", "hold_out_papers", "cohort")


@dataclass(kw_only=True, eq=False, repr=False)
class GraphDataModule(FeedDataModule):
    """``root`` holds SHEPHERD's graph or an HPO release. Given a ``schema``, its graph is used."""

    #: Fan-outs, seeds outward; -1 takes all. The model needs a layer for each.
    sizes: Sequence[int] = (5, 5)
    #: HGNC's table of symbols and ids.
    gene_table: PathLike | None = None
    #: Read the pickled id maps and gene similarities beside SHEPHERD's graph.
    load_pickles: bool = False
    #: Patients to be evaluated later, whose papers' annotations are dropped now.
    hold_out_papers: Paths | None = None
    #: "numba", or "torch_sparse".
    backend: str = "numba"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sizes = check_sizes("data.sizes", self.sizes)
        require_choice("backend", self.backend, ("numba", "torch_sparse"))
        self._saved = self.schema or {}
        self._has_own_schema = False

    def _is_new(self, option: str) -> bool:
        """Tell whether an input is given, and is not already part of the schema's graph."""
        value = getattr(self, option, None)
        return value is not None and str(value) != self._saved.get("inputs", {}).get(option)

    @cached_property
    def _full_graph(self) -> KnowledgeGraph:
        if self._saved and not self._is_new("root"):
            graph = KnowledgeGraph.from_state(self._saved["graph"])
            if self.gene_table and self._is_new("gene_table"):
                return loading.with_gene_table(graph, self.gene_table, self.cache_dir)
            return graph
        graph = loading.load_graph(
            self.root,
            gene_table=self.gene_table,
            load_pickles=self.load_pickles,
            cache_dir=self.cache_dir,
        )
        if self._saved:
            saved = KnowledgeGraph.from_state(self._saved["graph"])
            if saved.node_digest != graph.node_digest:
                raise ConfigError(
                    f"The model was trained on {saved.source}, and {self.root} has other nodes. "
                    "Leave data.root out: the checkpoint holds its graph."
                )
            return saved
        return graph

    def _papers_to_drop(self) -> set[str]:
        if not self.hold_out_papers or not self._is_new("hold_out_papers"):
            return set()
        return {name for record in read_patients(self.hold_out_papers) for name in record.papers}

    @cached_property
    def graph(self) -> KnowledgeGraph:
        """The graph that the model sees."""
        return self._full_graph.without_papers(self._papers_to_drop())

    @property
    def _graph_notes(self) -> list[str]:
        graph, notes = self.graph, list(self.graph.notes)
        if graph.dropped_claims:
            notes.append(
                f"Leak control dropped {graph.dropped_claims:,} annotation(s) of {graph.source} "
                "that cite an evaluated patient's paper."
            )
        if self._saved and (late := graph.dropped_claims - self._full_graph.dropped_claims):
            notes.append(
                f"The model was trained with {late:,} of those annotations, so its scores may "
                "still be too good. Train with these patients as data.test or data.hold_out_papers."
            )
        return notes

    def _root_file(self, pattern: str) -> Path | None:
        root = Path(str(self.root)).expanduser()
        return loading.find_one(root, pattern) if self.root and root.is_dir() else None

    def get_schema(self) -> dict[str, Any]:
        # A given schema is brought up to date, as new test patients take edges out of the graph.
        if not self._has_own_schema:
            self.schema, self._has_own_schema = self._learn_schema(), True
        return super().get_schema()

    def _learn_schema(self) -> dict[str, Any]:
        inputs = {option: str(getattr(self, option, None)) for option in _INPUTS}
        return {"graph": self.graph.state(), "num_hops": len(self.sizes), "inputs": inputs}

    def _sampler(self, dataset: Any, role: Role) -> Sampler:
        sampler = super()._sampler(dataset, role)
        sampler.keeps_batches_whole = True
        return sampler
