"""TAPE's benchmarks with one label a sequence."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenfeed.datamodules import registry
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.general import SequenceClassificationDataModule
from evenfeed.datamodules.proteins.labels import PerSequence
from evenfeed.datamodules.proteins.published import PublishedDataModule

_FOLDS = 1195


@registry.register_task("fluorescence")
class FluorescenceDataset(ProteinDataset):
    """The log brightness of variants of the green fluorescent protein."""

    path = "fluorescence/fluorescence_{split}.lmdb"
    splits = ("train", "valid", "test")
    target = PerSequence("log_fluorescence")


@registry.register_task("stability")
class StabilityDataset(ProteinDataset):
    """How well small designed proteins resist proteases."""

    path = "stability/stability_{split}.lmdb"
    splits = ("train", "valid", "test")
    target = PerSequence("stability_score")


@registry.register_task("remote_homology", num_labels=_FOLDS)
class RemoteHomologyDataset(ProteinDataset):
    """The SCOP fold of a domain."""

    path = "remote_homology/remote_homology_{split}.lmdb"
    splits = (
        "train",
        "valid",
        "test_fold_holdout",
        "test_superfamily_holdout",
        "test_family_holdout",
    )
    target = PerSequence("fold_label", dtype=np.int64, num_classes=_FOLDS)


@dataclass(kw_only=True, eq=False, repr=False)
class FluorescenceDataModule(PublishedDataModule):
    #: TAPE deletes a stop from a variant and keeps what follows.
    stops: str = "delete"

    dataset = FluorescenceDataset
    sample = "gb1_binding/{split}.csv.gz"
    sample_description = "IgG binding of 12,000 double mutants of GB1 (Olson et al. 2014), not GFP"
    default_max_tokens = 16_384


@dataclass(kw_only=True, eq=False, repr=False)
class StabilityDataModule(PublishedDataModule):
    dataset = StabilityDataset
    sample = "gb1_stability/{split}.csv.gz"
    sample_description = (
        "folding energies of single mutants of GB1 (Nisthal et al. 2019), not designed proteins"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class RemoteHomologyDataModule(PublishedDataModule, SequenceClassificationDataModule):
    dataset: ClassVar[Any] = RemoteHomologyDataset
    sample = "clusters/{split}.csv.gz"
    sample_description = "PDB chains from ProMod3 by their sequence cluster, not SCOP folds"
