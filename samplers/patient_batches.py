"""From patients to SHEPHERD's batch: their nodes, the extra ones, and the subgraph of all."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.errors import require_choice, require_count
from evenfeed.samplers import patient_extras
from evenfeed.samplers.adjacency import require_nodes
from evenfeed.samplers.patient_arrays import PAD, PatientArrays, is_among
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.subgraphs import SubgraphMaker, as_indices

Floats = NDArray[np.float32]
GENE_LOSS, PATIENT_LOSS, DISEASE_LOSS = LOSSES = (
    "gene_multisimilarity",
    "patient_patient_NCA",
    "patient_disease_NCA",
)
_EXTRAS, _ROTATION = 15, 16


@dataclass(eq=False, repr=False, kw_only=True)
class PatientBatchMaker:
    """Makes batches as a pure function of indices, seed and epoch."""

    patients: Any
    arrays: PatientArrays
    num_nodes: int
    #: None leaves node ids global, for a model that embeds the whole graph.
    subgraphs: SubgraphMaker | None
    loss: str
    is_training: bool
    seed: int = 0
    sparse_sample: int = 0
    relevant_nodes: Indices | None = None
    upsample_cand: int = 0
    #: The genes to upsample from, in the order of the path-length columns.
    genes: Indices | None = None
    #: Given patients and genes, returns their scaled path lengths.
    path_lengths: Callable[[Indices, Indices], Floats] | None = None
    #: For each node and lastly for padding: its similar genes, and their similarities.
    similar_genes: tuple[Indices, Floats] | None = None
    gene_degrees: Indices | None = None
    n_similar_patients: int = 0
    patient_similarity_type: str = "gene"
    use_diseases: bool = False
    candidate_disease_type: str | None = None
    n_cand_diseases: int = -1
    only_hard_distractors: bool = False
    prints_time: bool = False
    transform: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, LOSSES)
        require_choice("patient_similarity_type", self.patient_similarity_type, ("gene", "disease"))
        for name in ("sparse_sample", "upsample_cand", "n_similar_patients"):
            require_count(name, getattr(self, name), minimum=0)
        require_count("n_cand_diseases", self.n_cand_diseases, minimum=-1)
        arrays = self.arrays
        for lists in (arrays.phenotypes, arrays.candidates, arrays.genes, arrays.diseases):
            require_nodes("patient_dataset", lists.values, self.num_nodes)
        names, degrees = self.patients.node_idx_to_name, self.patients.node_idx_to_degree
        self._names = np.array([names.get(node, "") for node in range(self.num_nodes)], object)
        self._degrees = np.array([degrees.get(node, 0) for node in range(self.num_nodes)])
        genes = np.unique(arrays.candidates.values) if self.genes is None else self.genes
        self._rotation = np.random.default_rng([self.seed, _ROTATION]).permutation(genes)
        self._column = np.zeros(self.num_nodes, np.int64)
        self._column[genes] = np.arange(len(genes))
        self._diseases = None
        if self.use_diseases and self.candidate_disease_type:
            pool = self.patients.get_candidate_diseases(self.candidate_disease_type)
            self._diseases = np.unique(as_indices("get_candidate_diseases()", pool))
            require_nodes("get_candidate_diseases()", self._diseases, self.num_nodes)

    def __call__(self, indices: Indices, *, epoch: int) -> Any:
        from torch_geometric.data import Data

        started, key = time.perf_counter(), int(indices[0])
        rng = np.random.default_rng([self.seed, epoch, key, _EXTRAS])
        rows = indices
        if self.is_training and self.n_similar_patients:
            rows = patient_extras.with_similar_patients(
                self.patients,
                self.arrays.ids,
                indices,
                kind=self.patient_similarity_type,
                count=self.n_similar_patients,
                rng=rng,
            )
        nodes = self._node_tables(rows, epoch, rng)
        values = self._values(rows, nodes) | {"is_context": np.arange(len(rows)) >= len(indices)}
        fields = self._descriptions(rows, nodes)
        described = time.perf_counter()
        if self.subgraphs is None:
            fields |= {"batch_size": self.num_nodes, "n_id": torch.arange(self.num_nodes)}
            fields["adjs"] = []
            values |= {name: table + 1 for name, table in nodes.items()}
        else:
            sources = self._sources(nodes, rng)
            fields |= vars(self.subgraphs(sources, epoch=epoch, key=key))
            place = np.zeros(self.num_nodes + 1, np.int64)
            place[sources] = np.arange(1, len(sources) + 1)
            values |= {name: place[table] for name, table in nodes.items()}
        batch = Data(**fields, **{name: torch.from_numpy(value) for name, value in values.items()})
        if self.prints_time:
            spent = (described - started) * 1e3, (time.perf_counter() - described) * 1e3
            print("patient fields {:.2f} ms, neighbour sampling {:.2f} ms".format(*spent))
        return batch if self.transform is None else self.transform(batch)

    def _node_tables(
        self, rows: Indices, epoch: int, rng: np.random.Generator
    ) -> dict[str, Indices]:
        """Return the ``_nid`` fields, still as global ids."""
        arrays = self.arrays
        genes, candidates = arrays.genes.padded(rows), arrays.candidates.padded(rows)
        if self.is_training and self.upsample_cand:
            total = len(arrays.ids)
            # Each epoch goes on where the last one stopped, and shifts who gets which genes.
            turns = epoch * total + (rows + epoch) % total
            candidates = patient_extras.with_rotating_genes(
                candidates, genes, self._rotation, turns, self.upsample_cand
            )
        nodes = {"batch_pheno_nid": arrays.phenotypes.padded(rows)}
        nodes["batch_corr_gene_nid"] = genes if genes.size else np.full((len(rows), 1), PAD)
        if candidates.size:
            nodes["batch_cand_gene_nid"] = candidates
            if not self.only_hard_distractors:
                nodes["batch_concat_cand_gene_nid"] = self._pooled(candidates)
            if self.similar_genes:
                nodes["batch_sim_gene_nid"] = self.similar_genes[0][candidates]
        if self.use_diseases:
            nodes["batch_disease_nid"] = diseases = arrays.diseases.padded(rows)
            if self._diseases is not None:
                nodes["batch_cand_disease_nid"] = patient_extras.candidate_diseases(
                    diseases,
                    self._diseases,
                    count=self.n_cand_diseases,
                    pooled=not self.only_hard_distractors,
                    rng=rng,
                )
        return nodes

    def _pooled(self, candidates: Indices) -> Indices:
        distinct = np.unique(candidates[candidates != PAD])
        return distinct[np.argsort(self._column[distinct], kind="stable")]

    def _values(self, rows: Indices, nodes: dict[str, Indices]) -> dict[str, NDArray[Any]]:
        values: dict[str, NDArray[Any]] = {}
        genes, candidates = nodes["batch_corr_gene_nid"], nodes.get("batch_cand_gene_nid")
        if self.loss == PATIENT_LOSS:
            values["patient_labels"] = genes[:, :1].copy()
        if "batch_cand_disease_nid" in nodes:
            is_true = is_among(nodes["batch_cand_disease_nid"], nodes["batch_disease_nid"])
            values["disease_one_hot_labels"] = is_true.astype(np.float32)
        if candidates is None:
            return values
        if self.loss == GENE_LOSS and (genes != PAD).any():
            values["one_hot_labels"] = is_among(candidates, genes).astype(np.int64)
        if self.similar_genes:
            values["batch_sim_gene_sims"] = self.similar_genes[1][candidates]
        if self.similar_genes or self.gene_degrees is not None:
            degrees = self._degrees if self.gene_degrees is None else self.gene_degrees
            values["batch_cand_gene_degs"] = degrees[candidates] * (candidates != PAD)
        if self.path_lengths:
            pooled = self._pooled(candidates)
            nearness = -self.path_lengths(rows, pooled)
            columns = np.searchsorted(self._column[pooled], self._column[candidates])
            own = np.take_along_axis(nearness, np.where(candidates == PAD, 0, columns), 1)
            own[candidates == PAD] = 0
            values["batch_cand_gene_to_phenotypes_spl"] = own
            if not self.only_hard_distractors:
                values["batch_concat_cand_gene_to_phenotypes_spl"] = nearness
        return values

    def _descriptions(self, rows: Indices, nodes: dict[str, Indices]) -> dict[str, Any]:
        terms = nodes["batch_pheno_nid"]
        names, degrees = _unpadded(self._names, terms), _unpadded(self._degrees, terms)
        described = {
            "patient_ids": [self.arrays.ids[row] for row in rows.tolist()],
            "additional_labels": [self.arrays.additional_labels[row] for row in rows.tolist()],
            "phenotype_names": [
                list(zip(*row, strict=True)) for row in zip(names, degrees, strict=True)
            ],
        }
        for kind in ("cand_gene", "corr_gene", "disease", "cand_disease"):
            if f"batch_{kind}_nid" in nodes:
                described[f"{kind}_names"] = _unpadded(self._names, nodes[f"batch_{kind}_nid"])
        return described

    def _sources(self, nodes: dict[str, Indices], rng: np.random.Generator) -> Indices:
        is_source = np.zeros(self.num_nodes + 1, bool)
        for table in nodes.values():
            is_source[table] = True
        if self.sparse_sample:
            pool = self.relevant_nodes
            size = self.num_nodes if pool is None else len(pool)
            drawn = rng.choice(size, min(self.sparse_sample, size), replace=False)
            is_source[drawn if pool is None else pool[drawn]] = True
        return np.flatnonzero(is_source[:PAD])


def _unpadded(by_node: NDArray[Any], table: Indices) -> list[list[Any]]:
    lengths = (table != PAD).sum(1).tolist()
    return [row[:length] for row, length in zip(by_node[table].tolist(), lengths, strict=True)]
