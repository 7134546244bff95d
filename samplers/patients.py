"""SHEPHERD's ``PatientNeighborSampler``."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from evenfeed.errors import ConfigError, DataError, require_choice, require_count
from evenfeed.samplers.adjacency import require_nodes
from evenfeed.samplers.graph_loader import GraphLoader
from evenfeed.samplers.patient_arrays import PAD, PatientArrays
from evenfeed.samplers.patient_batches import (
    DISEASE_LOSS,
    GENE_LOSS,
    PATIENT_LOSS,
    Floats,
    PatientBatchMaker,
)
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.subgraphs import SubgraphMaker, as_indices

log = logging.getLogger(__name__)

_HPARAMS: dict[str, Any] = {
    "alpha": 0.5,
    "augment_genes": True,
    "n_sim_genes": 3,
    "add_similar_patients": True,
    "n_similar_patients": 2,
    "patient_similarity_type": "gene",
    "add_cand_diseases": True,
    "candidate_disease_type": "all_kg_nodes",
    "only_hard_distractors": False,
    "time": False,
}


def similarity_table(
    similar: Mapping[int, Sequence[tuple[int, float]]], num_nodes: int, count: int
) -> tuple[Indices, Floats]:
    """Return each node's first ``count`` similar genes and their similarities, padded."""
    genes = np.full((num_nodes + 1, count), PAD)
    weights = np.zeros(genes.shape, np.float32)
    require_nodes("The gene similarities", np.array(list(similar), np.int64), num_nodes)
    for gene, matches in similar.items():
        for rank, (match, weight) in enumerate(list(matches)[:count]):
            genes[gene, rank], weights[gene, rank] = match, weight
    require_nodes("The gene similarities", genes[genes != PAD], num_nodes)
    return genes, np.nan_to_num(weights)


class _StoredPathLengths:
    """Looks path lengths up in SHEPHERD's matrix of patients by genes."""

    def __init__(
        self,
        matrix: Any,
        row_of: Mapping[Any, int] | None,
        column_of: Mapping[int, int],
        patients: PatientArrays,
        num_nodes: int,
    ) -> None:
        self._matrix = np.asarray(matrix)
        rows = [name if row_of is None else row_of.get(name) for name in patients.ids]
        for name, row in zip(patients.ids, rows, strict=True):
            if not isinstance(row, int | np.integer) or not 0 <= row < len(self._matrix):
                raise DataError(f"Patient {name!r} has no row in gp_spl. See spl_indexing_dict.")
        self._rows = np.array(rows, np.int64)
        self._columns = np.full(num_nodes, PAD)
        self._columns[list(column_of)] = list(column_of.values())
        if self._columns.max() >= self._matrix.shape[1]:
            raise DataError(f"nid_to_spl_dict points past gp_spl, of shape {self._matrix.shape}.")
        unknown = patients.candidates.values[self._columns[patients.candidates.values] == PAD]
        if len(unknown):
            raise DataError(f"The candidate gene {unknown[0]} is missing from nid_to_spl_dict.")

    def __call__(self, patients: Indices, genes: Indices) -> Floats:
        return self._matrix[self._rows[patients]].take(self._columns[genes], 1).astype(np.float32)


class PatientNeighborSampler(GraphLoader):
    """Batches of patients with the sampled neighbourhood of their nodes, as a PyG ``Data``.

    Other keywords go to ``DataLoader``.
    """

    def __init__(
        self,
        dataset_type: str,
        edge_index: Any,
        sample_edge_index: Any,
        sizes: Sequence[int],
        patient_dataset: Any,
        all_edge_attributes: Any,
        n_nodes: int,
        *,
        relevant_node_idx: Any = None,
        do_filter_edges: bool = True,
        num_nodes: int | None = None,
        return_e_id: bool = True,
        sparse_sample: int = 0,
        train_phenotype_counter: Mapping[int, int] | None = None,
        train_gene_counter: Mapping[int, int] | None = None,
        sample_edges_from_train_patients: bool = False,
        upsample_cand: int = 0,
        n_cand_diseases: int = -1,
        use_diseases: bool = False,
        nid_to_spl_dict: Mapping[int, int] | None = None,
        gp_spl: Any = None,
        spl_indexing_dict: Mapping[Any, int] | None = None,
        gene_similarity_dict: Mapping[int, Sequence[tuple[int, float]]] | None = None,
        gene_deg_dict: Mapping[int, int] | None = None,
        hparams: Mapping[str, Any] | None = None,
        transform: Callable[[Any], Any] | None = None,
        sample_edge_attributes: Any = None,
        backend: str = "numba",
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        given = {k: v for k, v in locals().items() if k not in ("self", "kwargs", "__class__")}
        vars(self).update(given)
        require_choice("dataset_type", dataset_type, ("train", "val", "test", "predict"))
        require_count("n_nodes", n_nodes)
        if num_nodes not in (None, n_nodes):
            raise ConfigError(f"num_nodes={num_nodes} and n_nodes={n_nodes} differ. Give only one.")
        if not hparams or "loss" not in hparams:
            raise ConfigError(f"hparams must name the task, as in {{'loss': {GENE_LOSS!r}}}.")
        options = _HPARAMS | dict(hparams)
        loss, arrays = options["loss"], PatientArrays.of(patient_dataset)
        _report_unlabelled(arrays, loss)

        genes = path_lengths = similar_genes = gene_degrees = subgraphs = None
        if nid_to_spl_dict or gene_deg_dict:
            order = nid_to_spl_dict.__getitem__ if nid_to_spl_dict else None
            genes = np.array(sorted(nid_to_spl_dict or gene_deg_dict or (), key=order), np.int64)
            require_nodes("nid_to_spl_dict or gene_deg_dict", genes, n_nodes)
        if gp_spl is not None and options["alpha"] < 1:
            if not nid_to_spl_dict:
                raise ConfigError("gp_spl needs nid_to_spl_dict, which maps genes to its columns.")
            path_lengths = _StoredPathLengths(
                gp_spl, spl_indexing_dict, nid_to_spl_dict, arrays, n_nodes
            )
        if options["augment_genes"] and gene_similarity_dict:
            require_count("n_sim_genes", options["n_sim_genes"])
            similar_genes = similarity_table(gene_similarity_dict, n_nodes, options["n_sim_genes"])
        elif options["augment_genes"] and loss == GENE_LOSS:
            log.warning("Gene augmentation is off, as there is no gene_similarity_dict.")
        if gene_deg_dict:
            gene_degrees = np.array([gene_deg_dict.get(node, 0) for node in range(n_nodes)])
        if dataset_type != "predict":
            counters = [train_phenotype_counter, train_gene_counter]
            subgraphs = SubgraphMaker(
                edge_index,
                sample_edge_index,
                sizes,
                num_nodes=n_nodes,
                edge_types=all_edge_attributes,
                sample_edge_types=sample_edge_attributes,
                preferred_targets=_counted(counters) if sample_edges_from_train_patients else None,
                typed_hops=True,
                return_e_id=return_e_id,
                hide_positives=do_filter_edges,
                backend=backend,
                seed=seed,
            )
        adds_patients = loss == PATIENT_LOSS and options["add_similar_patients"]
        adds_diseases = loss == DISEASE_LOSS and options["add_cand_diseases"]
        maker = PatientBatchMaker(
            patients=patient_dataset,
            arrays=arrays,
            num_nodes=n_nodes,
            subgraphs=subgraphs,
            loss=loss,
            is_training=dataset_type == "train",
            seed=seed,
            sparse_sample=sparse_sample,
            relevant_nodes=_pool(relevant_node_idx, n_nodes),
            upsample_cand=upsample_cand,
            genes=genes,
            path_lengths=path_lengths,
            similar_genes=similar_genes,
            gene_degrees=gene_degrees,
            n_similar_patients=options["n_similar_patients"] if adds_patients else 0,
            patient_similarity_type=options["patient_similarity_type"],
            use_diseases=use_diseases,
            candidate_disease_type=options["candidate_disease_type"] if adds_diseases else None,
            n_cand_diseases=n_cand_diseases,
            only_hard_distractors=options["only_hard_distractors"],
            prints_time=options["time"],
            transform=transform,
        )
        super().__init__(
            len(arrays.ids), maker, is_training=maker.is_training, seed=seed, options=kwargs
        )


def _counted(counters: Sequence[Mapping[int, int] | None]) -> Indices:
    if all(counter is None for counter in counters):
        raise ConfigError(
            "sample_edges_from_train_patients needs train_phenotype_counter or train_gene_counter."
        )
    counts = (item for counter in counters for item in (counter or {}).items())
    return np.array([int(node) for node, count in counts if count > 0], np.int64)


def _pool(nodes: Any, num_nodes: int) -> Indices | None:
    if nodes is None:
        return None
    given = torch.as_tensor(nodes).flatten()
    pool = as_indices("relevant_node_idx", given.nonzero() if given.dtype == torch.bool else given)
    require_nodes("relevant_node_idx", pool, num_nodes)
    return pool.ravel()


def _report_unlabelled(arrays: PatientArrays, loss: str) -> None:
    if loss != GENE_LOSS:
        return
    patients = zip(arrays.ids, arrays.genes.rows(), arrays.candidates.rows(), strict=True)
    missed = [name for name, true, own in patients if true and own and not set(true) & set(own)]
    if missed:
        log.warning(
            "%d patient(s) have no causal gene among their candidates, so their one_hot_labels "
            "are all 0: %s.",
            len(missed),
            ", ".join(map(str, missed[:5])),
        )
