"""The DataModules of the three tasks on patients."""

import logging
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.patients.candidates import read_candidates
from evenfeed.datamodules.patients.dataset import PatientDataset
from evenfeed.datamodules.patients.distances import SCALES, GeneDistances
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE
from evenfeed.datamodules.patients.patient_datamodule import PatientDataModule, Source
from evenfeed.datamodules.patients.patient_split import PatientSplit
from evenfeed.datamodules.patients.shepherd_files import PATH_LENGTHS
from evenfeed.datamodules.patients.similarity import MAX_SIMILAR_GENES, similar_genes
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing
from evenfeed.errors import ConfigError, DataError, require_choice, require_count
from evenfeed.samplers.patient_batches import DISEASE_LOSS, GENE_LOSS, PATIENT_LOSS, Floats
from evenfeed.samplers.patients import similarity_table
from evenfeed.samplers.plan import Indices

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False, repr=False)
class CausalGeneDiscoveryDataModule(PatientDataModule):
    """Patients with candidate genes; one who has none is ranked against all genes."""

    #: A table of patients' candidate genes, and its column if that has no usual name.
    candidates: PathLike | None = None
    candidate_column: str | None = None
    #: Genes added to each training patient's candidates, in rotation.
    upsample_cand: int = 2
    #: Similar genes that each gene's embedding is mixed with.
    n_sim_genes: int = 3
    #: How hops are aggregated over a patient's terms: "mean", "max", "min" or "median".
    path_aggregate: str = "mean"

    _loss = GENE_LOSS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("path_aggregate", self.path_aggregate, SCALES)
        require_count("n_sim_genes", self.n_sim_genes, minimum=0)
        if self.n_sim_genes > MAX_SIMILAR_GENES:
            raise ConfigError(f"n_sim_genes={self.n_sim_genes} exceeds {MAX_SIMILAR_GENES}.")

    @cached_property
    def _candidate_lists(self) -> dict[str, list[str]] | None:
        if self.candidates is None:
            return None
        return read_candidates(existing(self.candidates), self.candidate_column)

    @cached_property
    def _distances(self) -> GeneDistances:
        return GeneDistances(
            self.graph,
            aggregate=self.path_aggregate,
            matrix_file=self._root_file(PATH_LENGTHS),
            cache_dir=self.cache_dir,
        )

    @cached_property
    def _similar_genes(self) -> tuple[Indices, Floats] | None:
        if not self.n_sim_genes:
            log.info("Gene augmentation is off.")
            return None
        is_given = self.graph.given_similarities.size
        log.info("Similar genes are %s.", "read" if is_given else "derived from shared neighbours")
        similar = similar_genes(self.graph, self.cache_dir)
        return similarity_table(similar, self.graph.num_nodes, self.n_sim_genes)

    def _resolve(self, source: Source, role: Role, **options: Any) -> PatientDataset:
        return super()._resolve(source, role, candidate_lists=self._candidate_lists)

    def _batch_options(self, patients: PatientDataset, role: Role) -> dict[str, Any]:
        return {
            "upsample_cand": self.upsample_cand,
            "genes": self.graph.nodes_of(GENE),
            "path_lengths": partial(self._distances.scaled, patients.arrays.phenotypes),
            "similar_genes": self._similar_genes,
            "gene_degrees": self.graph.degrees,
        }

    def _split(self, patients: PatientDataset, role: Role, remarks: list[str]) -> PatientSplit:
        if role == "train":
            return super()._split(patients.with_causal_candidates(), role, remarks)
        split, genes = super()._split(patients, role, remarks), self.graph.nodes_of(GENE)
        split.all_path_lengths = partial(
            self._distances.scaled, patients.arrays.phenotypes, genes=genes
        )
        if count := int((patients.arrays.candidates.lengths == 0).sum()):
            split.remarks.append(
                f"{count:,} patient(s) without candidates are ranked against {len(genes):,} genes."
            )
        return split

    def _learn_schema(self) -> dict[str, Any]:
        schema = super()._learn_schema()
        if self._similar_genes:
            genes = self.graph.nodes_of(GENE)
            schema["similar_genes"] = [
                torch.from_numpy(part[genes]) for part in self._similar_genes
            ]
        return schema


@dataclass(kw_only=True, eq=False, repr=False)
class PatientsLikeMeDataModule(PatientDataModule):
    """Patients who are alike if they share a causal gene."""

    #: The patients that predictions rank; by default, the training patients.
    cohort: Paths | None = None
    #: Matches appended to a training batch for each patient, by "gene" or by "disease".
    n_similar_patients: int = 2
    patient_similarity_type: str = "gene"
    sparse_sample: int = 300

    _loss = PATIENT_LOSS

    def _batch_options(self, patients: PatientDataset, role: Role) -> dict[str, Any]:
        return {
            "n_similar_patients": self.n_similar_patients,
            "patient_similarity_type": self.patient_similarity_type,
        }

    def _split(self, patients: PatientDataset, role: Role, remarks: list[str]) -> PatientSplit:
        split = super()._split(patients.without_candidates(), role, remarks)
        if role in ("val", "test"):
            counts = np.bincount(patients.arrays.genes.values)
            alone = sum(counts[genes].max() < 2 for genes in patients.arrays.genes.rows())
            if alone:
                split.remarks.append(
                    f"{alone:,} patient(s) share their gene with no other, and are not scored."
                )
        return split

    def _learn_schema(self) -> dict[str, Any]:
        if self._saved and not self._is_new("cohort"):
            return {**super()._learn_schema(), "cohort": self._saved["cohort"]}
        if self.cohort is None:
            (split,) = self._required("train").values()
            patients = cast(PatientSplit, split).patients
        else:
            patients = self._resolve(Source.read(self.cohort), "predict")
            for note in patients.notes:
                self._warn_once(f"cohort: {note}")
            if not len(patients):
                raise DataError(f"No patient of {self.cohort} is left. Check the file.")
        arrays, everyone = patients.arrays, np.arange(len(patients))
        cohort = {
            "ids": [str(name) for name in arrays.ids],
            "terms": torch.from_numpy(arrays.phenotypes.padded(everyone)).int(),
            "genes": torch.from_numpy(arrays.genes.padded(everyone)).int(),
        }
        return {**super()._learn_schema(), "cohort": cohort}


@dataclass(kw_only=True, eq=False, repr=False)
class DiseaseCharacterizationDataModule(PatientDataModule):
    """Patients with their diagnoses, which evaluation ranks among all diseases."""

    #: Random diseases in a training batch, beside the true ones; -1 takes all.
    n_cand_diseases: int = 1000
    #: "all_kg_nodes", or "orphanet".
    candidate_disease_type: str = "all_kg_nodes"
    sparse_sample: int = 300

    _loss = DISEASE_LOSS
    _label_kind = DISEASE

    def _batch_options(self, patients: PatientDataset, role: Role) -> dict[str, Any]:
        return {
            "use_diseases": True,
            "candidate_disease_type": self.candidate_disease_type if role == "train" else None,
            "n_cand_diseases": self.n_cand_diseases,
        }

    def _split(self, patients: PatientDataset, role: Role, remarks: list[str]) -> PatientSplit:
        return super()._split(patients.without_candidates(), role, remarks)
