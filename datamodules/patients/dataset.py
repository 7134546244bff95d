"""Patients as nodes of a graph, in the form that SHEPHERD's sampler takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from evenfeed.datamodules.patients.dropped import Dropped
from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, PHENOTYPE, key
from evenfeed.datamodules.patients.records import PatientRecord, read_patients
from evenfeed.datamodules.storage.paths import Paths, existing_paths
from evenfeed.errors import ConfigError, DataError, require_choice
from evenfeed.samplers.patient_arrays import NodeLists, PatientArrays

_PARTS = ("phenotypes", "candidates", "genes", "diseases")


@dataclass(eq=False, repr=False)
class PatientDataset(Dataset[Any]):
    """An item is ``(phenotype_idx, candidate_gene_idx, correct_gene_idx, disease_idx, label,
    additional_labels, patient_id)``."""

    graph: KnowledgeGraph
    arrays: PatientArrays
    papers: Sequence[Sequence[str]]
    files: Sequence[str] = ()
    dropped: Dropped = field(default_factory=Dropped)

    @classmethod
    def read(cls, paths: Paths, graph: KnowledgeGraph, *, strict: bool = False) -> "PatientDataset":
        """Read SHEPHERD's JSON lines or phenopackets. ``notes`` tells what was dropped."""
        files = [str(path) for path in existing_paths(paths)]
        return resolve(read_patients(paths), graph, files=files, strict=strict)

    @property
    def notes(self) -> list[str]:
        return self.dropped.notes

    def __len__(self) -> int:
        return len(self.arrays.ids)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index, arrays = range(len(self))[index], self.arrays
        terms, candidates, genes, diseases = (
            torch.tensor(getattr(arrays, part).row(index)) for part in _PARTS
        )
        label = torch.isin(candidates, genes).nonzero().flatten()
        extras, name = arrays.additional_labels[index], arrays.ids[index]
        return terms, candidates, genes, diseases, label, extras, name

    @cached_property
    def node_idx_to_name(self) -> dict[int, str]:
        return dict(enumerate(self.graph.node_names))

    @cached_property
    def node_idx_to_degree(self) -> dict[int, int]:
        return dict(enumerate(self.graph.degrees.tolist()))

    @cached_property
    def patient_id_to_index(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.arrays.ids)}

    def get_candidate_diseases(self, cand_type: str = "all_kg_nodes") -> torch.Tensor:
        require_choice("candidate_disease_type", cand_type, ("all_kg_nodes", "orphanet"))
        if cand_type == "all_kg_nodes":
            return torch.from_numpy(self.graph.nodes_of(DISEASE))
        if not len(self.graph.orphanet_diseases):
            raise ConfigError(
                "Orphanet's diseases cannot be derived from this graph. Put "
                "orphanet_to_mondo_dict.pkl beside it and set data.load_pickles=true."
            )
        return torch.tensor(self.graph.orphanet_diseases, dtype=torch.int64)

    def get_similar_patients(self, id: Any, similarity_type: str = "gene") -> list[Any]:
        """Return the ids of the others with the same causal gene, or disease."""
        require_choice("similarity_type", similarity_type, ("gene", "disease"))
        nodes = getattr(self.arrays, f"{similarity_type}s").row(self.patient_id_to_index[id])
        sharers = self._sharers[similarity_type]
        return list(
            {other: None for node in nodes.tolist() for other in sharers[node] if other != id}
        )

    @cached_property
    def _sharers(self) -> dict[str, dict[int, list[Any]]]:
        sharers: dict[str, dict[int, list[Any]]] = {}
        for kind, lists in (("gene", self.arrays.genes), ("disease", self.arrays.diseases)):
            sharers[kind] = defaultdict(list)
            for name, nodes in zip(self.arrays.ids, lists.rows(), strict=True):
                for node in nodes:
                    sharers[kind][node].append(name)
        return sharers

    def without_candidates(self) -> "PatientDataset":
        return replace(self, arrays=replace(self.arrays, candidates=NodeLists.of([()] * len(self))))

    def with_causal_candidates(self) -> "PatientDataset":
        """Make sure of each patient's causal genes among the candidates, for training."""
        pairs = zip(self.arrays.candidates.rows(), self.arrays.genes.rows(), strict=True)
        lists = NodeLists.of([list(dict.fromkeys(own + genes)) for own, genes in pairs])
        return replace(self, arrays=replace(self.arrays, candidates=lists))

    def joined(self, other: "PatientDataset") -> "PatientDataset":
        def both(part: str) -> NodeLists:
            first, second = getattr(self.arrays, part), getattr(other.arrays, part)
            offsets = np.r_[first.offsets, second.offsets[1:] + first.offsets[-1]]
            return NodeLists(np.r_[first.values, second.values], offsets)

        arrays = PatientArrays(
            ids=[*self.arrays.ids, *other.arrays.ids],
            additional_labels=[*self.arrays.additional_labels, *other.arrays.additional_labels],
            **{part: both(part) for part in _PARTS},
        )
        papers, files = [*self.papers, *other.papers], [*self.files, *other.files]
        return PatientDataset(self.graph, arrays, papers, files, self.dropped)


def resolve(
    records: Sequence[PatientRecord],
    graph: KnowledgeGraph,
    *,
    files: Sequence[str],
    needs: str | None = None,
    candidate_lists: Mapping[str, list[str]] | None = None,
    strict: bool = False,
) -> PatientDataset:
    """Find each patient's nodes. ``needs`` is the label, gene or disease, that each must have."""
    _require_ensembl_map(records, graph, needs, candidate_lists or {})
    dropped, kept, lists = Dropped(strict=strict), [], []
    for record in records:
        found = _Resolver(record, graph, dropped).nodes(needs, candidate_lists)
        if found:
            kept.append(record)
            lists.append(found)
    arrays = PatientArrays(
        ids=[record.id for record in kept],
        additional_labels=[record.additional_labels for record in kept],
        **{part: NodeLists.of([nodes[at] for nodes in lists]) for at, part in enumerate(_PARTS)},
    )
    return PatientDataset(graph, arrays, [record.papers for record in kept], files, dropped)


def _require_ensembl_map(
    records: Sequence[PatientRecord],
    graph: KnowledgeGraph,
    needs: str | None,
    candidate_lists: Mapping[str, Sequence[str]],
) -> None:
    prefix = key(GENE, "ENSG")
    if needs == DISEASE or any(name.startswith(prefix) for name in graph.aliases):
        return
    for record in records:
        candidates = candidate_lists.get(str(record.id), record.candidates)
        for name in (*candidates, *(names[0] for names in record.genes if needs)):
            if key(GENE, name).startswith(prefix):
                raise DataError(
                    f"{record.where}: {name} is an Ensembl id, and the map ensembl_to_idx cannot "
                    f"be derived from {graph.source}. Set data.gene_table to HGNC's complete set, "
                    "or data.load_pickles=true if the graph's folder has that map."
                )


@dataclass
class _Resolver:
    record: PatientRecord
    graph: KnowledgeGraph
    dropped: Dropped

    def nodes(
        self, needs: str | None, candidate_lists: Mapping[str, list[str]] | None
    ) -> list[list[int]] | None:
        record, source = self.record, self.graph.source
        terms = self._terms()
        if not terms:
            self._lose("patient(s) without an observed, known term were left out")
            return None
        genes, lost_genes = self._find(GENE, record.genes)
        diseases, lost_diseases = self._find(DISEASE, record.diseases)
        if needs:
            label = "gene" if needs == GENE else "disease"
            true, lost = (genes, lost_genes) if needs == GENE else (diseases, lost_diseases)
            if not true and not lost:
                self._lose(f"patient(s) without a true {label} were left out")
                return None
            if not true:
                self._lose(
                    f"patient(s) with a true {label} outside {source} were left out", lost[0]
                )
                return None
            for name in lost:
                self._lose(f"further true {label}(s) outside {source} were dropped", name)
        names = record.candidates
        if candidate_lists is not None:
            names = candidate_lists.get(str(record.id), names)
            if str(record.id) not in candidate_lists:
                self._lose("patient(s) are not in the table of candidates")
        candidates, lost = self._find(GENE, [[name] for name in names])
        for name in lost:
            self._lose(f"candidate gene(s) outside {source} were dropped", name)
        if lost and not candidates:
            self._lose(f"patient(s) with no candidate gene in {source} were left out")
            return None
        if needs == GENE and candidates and not set(genes) & set(candidates):
            self._lose("patient(s) had their true gene added to their candidates")
            candidates += genes
        return [terms, candidates, genes, diseases]

    def _terms(self) -> list[int]:
        graph = self.graph
        nodes: dict[int, None] = {}
        for name in self.record.terms:
            alias = key(PHENOTYPE, name)
            if (node := graph.aliases.get(alias)) is not None:
                nodes[node] = None
                if key(PHENOTYPE, graph.node_ids[node]) != alias:
                    change = f"{name} by {graph.node_ids[node]}"
                    self._lose("retired term(s) were replaced", change, is_harmless=True)
            elif alias in graph.suggestions:
                hint = f" (consider {graph.suggestions[alias]})" if graph.suggestions[alias] else ""
                self._lose(f"term(s) retired from {graph.source} were dropped", name + hint)
            else:
                self._lose(f"term(s) unknown to {graph.source} were dropped", name)
        return list(nodes)

    def _find(self, kind: str, spellings: list[list[str]]) -> tuple[list[int], list[str]]:
        nodes: dict[int, None] = {}
        lost = []
        for names in spellings:
            known = [node for name in names if (node := self.graph.find(kind, name)) is not None]
            if known:
                nodes[known[0]] = None
            else:
                lost.append(names[0])
        return list(nodes), lost

    def _lose(self, kind: str, detail: str = "", *, is_harmless: bool = False) -> None:
        case = f"patient {self.record.id}" + (f", {detail}" if detail else "")
        self.dropped.add(kind, case, where=self.record.where, is_harmless=is_harmless)
