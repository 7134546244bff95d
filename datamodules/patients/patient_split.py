"""One split of patients, for the loader."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.patients.dataset import PatientDataset
from evenfeed.datamodules.patients.identifiers import DISEASE
from evenfeed.samplers.patient_batches import PatientBatchMaker
from evenfeed.samplers.plan import Indices


@dataclass(eq=False, repr=False)
class PatientSplit(BatchDataset):
    patients: PatientDataset
    maker: PatientBatchMaker
    #: The type of node that is the label.
    label_kind: str
    remarks: list[str]
    #: Given patients, returns their scaled path lengths to all genes.
    all_path_lengths: Callable[[Indices], NDArray[np.float32]] | None = None

    jobs_per_parcel = 2

    def __post_init__(self) -> None:
        self.files = self.patients.files

    def __len__(self) -> int:
        return len(self.patients)

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Any:
        batch = self.maker(indices, epoch=epoch)
        if self.all_path_lengths:
            batch.batch_all_gene_to_phenotypes_spl = -torch.from_numpy(
                self.all_path_lengths(indices)
            )
        return batch

    @cached_property
    def fingerprint(self) -> str:
        arrays = self.patients.arrays
        hasher = xxhash.xxh3_128(f"{self.patients.graph.digest} {list(arrays.ids)}".encode())
        for lists in (arrays.phenotypes, arrays.candidates, arrays.genes, arrays.diseases):
            hasher.update(lists.values.tobytes() + lists.offsets.tobytes())
        return hasher.hexdigest()

    @property
    def lengths(self) -> NDArray[np.int32]:
        return self.patients.arrays.phenotypes.lengths.astype(np.int32)

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.patients.notes]

    def labels(self) -> Mapping[str, int] | None:
        arrays, names = self.patients.arrays, self.patients.graph.node_names
        labels = arrays.diseases if self.label_kind == DISEASE else arrays.genes
        return Counter(names[node] for node in labels.values.tolist()) or None

    def record_id(self, index: int) -> str:
        return str(self.patients.arrays.ids[index])
