"""Patients from files or from the simulator, batched with their part of the graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.overlap import Overlap
from evenfeed.datamodules.patients import audit, drawn_splits, simulation
from evenfeed.datamodules.patients.annotations import Annotations
from evenfeed.datamodules.patients.dataset import PatientDataset, resolve
from evenfeed.datamodules.patients.graph import SPLITS
from evenfeed.datamodules.patients.graph_datamodule import GraphDataModule
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, PHENOTYPE
from evenfeed.datamodules.patients.patient_split import PatientSplit
from evenfeed.datamodules.patients.records import PatientRecord, read_patients
from evenfeed.datamodules.storage.paths import Paths, existing_paths, named_by_stem
from evenfeed.datamodules.storage.spreadsheet import write_csv
from evenfeed.errors import require_count
from evenfeed.samplers.patient_batches import GENE_LOSS, PatientBatchMaker
from evenfeed.samplers.subgraphs import SubgraphMaker

_DEFAULT_SIMULATED, _EVALUATED_SIMULATED = 16_000, 1_024
# Hiding an edge of a node with fewer would cut it off: most genes have one or two diseases.
_MIN_SUPERVISED_DEGREE = 4


class Source(NamedTuple):
    records: list[PatientRecord]
    files: list[str]

    @classmethod
    def read(cls, paths: Paths) -> "Source":
        return cls(read_patients(paths), [str(path) for path in existing_paths(paths)])


@dataclass(kw_only=True, eq=False, repr=False)
class PatientDataModule(GraphDataModule):
    """Training batches come with a sampled subgraph; the others index the whole graph."""

    #: Drop the annotations that cite a paper of a validation or test patient.
    leak_control: bool = True
    #: Simulated training patients: by default 16,000, or none beside files of patients.
    num_simulated: int | None = None
    #: Extra random sources in a batch.
    sparse_sample: int = 100
    sample_edges_from_train_patients: bool = False

    sample_description = "simulated patients on the graph of the Human Phenotype Ontology"
    default_batch_size = 64
    #: The ``loss`` of ``PatientNeighborSampler``, and the type of node that is the label.
    _loss: ClassVar[str]
    _label_kind: ClassVar[str] = GENE

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("num_simulated", self.num_simulated, minimum=0)
        self._read_sources: dict[Role, dict[str, Source]] = {}

    def _batch_options(self, patients: PatientDataset, role: Role) -> dict[str, Any]:
        """Return the task's own arguments of ``PatientBatchMaker``."""
        return {}

    def _paths(self, role: Role) -> Paths | None:
        if getattr(self, role) is not None or self.train is not None or role == "predict":
            return cast(Paths | None, getattr(self, role))
        return self._root_file(f"disease_split_{role}_sim_patients*.txt")

    @cached_property
    def _drawn_split(self) -> tuple[Source, list[str]]:
        source = Source.read(cast(Paths, self.train))
        if saved := self._saved.get("split"):
            return source, drawn_splits.restored(saved, source.records, source.files)
        splits = drawn_splits.split_by_gene(source.records, self._full_graph, self.seed)
        if self.test is not None:
            splits = ["train" if split == "test" else split for split in splits]
        return source, splits

    def _learn_schema(self) -> dict[str, Any]:
        split = self._saved.get("split")
        if not self._saved and self._is_drawn("val"):
            source, splits = self._drawn_split
            split = drawn_splits.state(source.records, splits)
        return {**super()._learn_schema(), "split": split}

    def _is_drawn(self, role: Role) -> bool:
        is_given = role == "predict" or (role == "test" and self.test is not None)
        return self.train is not None and self.val is None and not is_given

    def _sources(self, role: Role) -> dict[str, Source]:
        if role not in self._read_sources:
            paths = self._paths(role)
            sources: dict[str, Source]
            if self._is_drawn(role):
                source, splits = self._drawn_split
                own = [r for r, split in zip(source.records, splits, strict=True) if split == role]
                sources = {"held_out" if role == "test" else role: Source(own, source.files)}
            elif paths is not None and role == "test":
                sources = {name: Source.read(path) for name, path in named_by_stem(paths).items()}
            else:
                sources = {} if paths is None else {role: Source.read(paths)}
            self._read_sources[role] = sources
        return self._read_sources[role]

    def _papers_to_drop(self) -> set[str]:
        papers = super()._papers_to_drop()
        roles: tuple[Role, ...] = ("val", "test") if self.leak_control else ()
        for role in roles:
            if not self._saved or self._is_new(role):
                for source in self._sources(role).values():
                    papers.update(name for record in source.records for name in record.papers)
        return papers

    @cached_property
    def _annotations(self) -> Annotations:
        return Annotations(self.graph)

    def _resolve(self, source: Source, role: Role, **options: Any) -> PatientDataset:
        needs = None if role == "predict" else self._label_kind
        records = source.records
        if self._loss != GENE_LOSS:  # no patient should be lost over genes that are not ranked
            records = [replace(record, candidates=[]) for record in records]
        return resolve(
            records,
            self.graph,
            files=source.files,
            needs=needs,
            strict=self.strict,
            **options,
        )

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        opened = {name: self._resolve(source, role) for name, source in self._sources(role).items()}
        count = self._simulated_count(role, has_files=bool(opened))
        if count:
            simulated = simulation.simulate(self._annotations, role, count=count, seed=self.seed)
            name = "simulated" if role == "test" else role
            opened[name] = opened[name].joined(simulated) if name in opened else simulated
        remarks = []
        if count and not self.uses_sample:
            remarks.append(f"{count:,} patients are simulated.")
        if role == "train" or (role == "test" and self._saved):
            remarks += self._graph_notes
        return {name: self._split(patients, role, remarks) for name, patients in opened.items()}

    def _simulated_count(self, role: Role, *, has_files: bool) -> int:
        if role == "train":
            default = 0 if has_files else _DEFAULT_SIMULATED
            return default if self.num_simulated is None else self.num_simulated
        if has_files or role == "predict" or self._paths("train") is not None:
            return 0
        return min(self.num_simulated or _DEFAULT_SIMULATED, _EVALUATED_SIMULATED)

    def _split(self, patients: PatientDataset, role: Role, remarks: list[str]) -> PatientSplit:
        graph = self.graph
        maker = PatientBatchMaker(
            patients=patients,
            arrays=patients.arrays,
            num_nodes=graph.num_nodes,
            subgraphs=self._subgraphs(patients) if role == "train" else None,
            loss=self._loss,
            is_training=role == "train",
            seed=self.seed,
            sparse_sample=self.sparse_sample,
            relevant_nodes=np.hstack([graph.nodes_of(kind) for kind in (GENE, PHENOTYPE, DISEASE)]),
            **self._batch_options(patients, role),
        )
        remarks = list(remarks)
        if role in ("val", "test") and any(patients.papers):
            cited = sum(not graph.cited_papers.isdisjoint(papers) for papers in patients.papers)
            if cited:
                remarks.append(f"{cited:,} patient(s) come from papers that the graph still cites.")
            elif not graph.papers and self.leak_control:
                remarks.append(f"Leak control can drop nothing: {graph.source} names no papers.")
        return PatientSplit(patients, maker, self._label_kind, remarks)

    def _subgraphs(self, patients: PatientDataset) -> SubgraphMaker:
        graph, arrays = self.graph, patients.arrays
        is_spare = graph.degrees[graph.edge_index].min(0) >= _MIN_SUPERVISED_DEGREE
        supervises = is_spare & (graph.edge_split == SPLITS.index("train"))
        seen = np.r_[arrays.phenotypes.values, arrays.genes.values]
        return SubgraphMaker(
            graph.edge_index,
            graph.edge_index.compress(supervises, axis=1),
            self.sizes,
            num_nodes=graph.num_nodes,
            edge_types=graph.edge_type,
            sample_edge_types=graph.edge_type[supervises],
            preferred_targets=seen if self.sample_edges_from_train_patients else None,
            typed_hops=True,
            backend=self.backend,
            seed=self.seed,
        )

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if hasattr(batch, "patient_ids"):  # ``Data.to`` would also walk through all the names
            tensors = [name for name, value in batch if isinstance(value, torch.Tensor)]
            return batch.to(device, "adjs", *tensors)
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        splits = cast(dict[str, PatientSplit], self.splits())
        patients = {name: split.patients for name, split in splits.items()}
        return audit.patient_overlaps(patients, thorough=thorough)

    def save_artifacts(self, folder: Path) -> None:
        """Write ``split.csv`` if a split was drawn, and ``dropped.csv`` if anything was."""
        if "_drawn_split" in vars(self):
            source, splits = self._drawn_split
            drawn_splits.write(source.records, splits, folder / "split.csv")
        dropped = [
            {"split": name, "what": kind, "which": case}
            for name, split in cast(dict[str, PatientSplit], self.splits([*self._datasets])).items()
            for kind, cases in split.patients.dropped.cases.items()
            for case in cases
        ]
        if dropped:
            write_csv(dropped, folder / "dropped.csv")
