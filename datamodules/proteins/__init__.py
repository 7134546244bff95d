"""Protein datasets with TAPE's batches. Importing this registers their tasks."""

from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.general import (
    ResidueClassificationDataModule,
    SequenceClassificationDataModule,
    SequenceRegressionDataModule,
)
from evenfeed.datamodules.proteins.labels import PerResidue, PerSequence
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.secondary_structure import (
    SecondaryStructureDataModule,
    SecondaryStructureDataset,
)
from evenfeed.datamodules.proteins.vocabulary import Vocabulary

__all__ = [
    "PerResidue",
    "PerSequence",
    "ProteinDataModule",
    "ProteinDataset",
    "ResidueClassificationDataModule",
    "SecondaryStructureDataModule",
    "SecondaryStructureDataset",
    "SequenceClassificationDataModule",
    "SequenceRegressionDataModule",
    "Vocabulary",
    "pad_sequences",
]
