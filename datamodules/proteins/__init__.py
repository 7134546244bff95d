"""Protein datasets with TAPE's batches. Importing this registers their tasks."""

from evenfeed.datamodules.proteins.alignments import read_msa
from evenfeed.datamodules.proteins.contacts import ContactPredictionDataModule, ProteinnetDataset
from evenfeed.datamodules.proteins.corpora import (
    BetaLactamaseDataModule,
    BetaModelingDataset,
    LanguageModelingDataModule,
    LanguageModelingDataset,
    MaskedLanguageModelingDataModule,
    MaskedLanguageModelingDataset,
    UnilanguageDataModule,
    UniModelingDataset,
)
from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.embed import EmbedDataModule, EmbedDataset
from evenfeed.datamodules.proteins.general import (
    ResidueClassificationDataModule,
    SequenceClassificationDataModule,
    SequenceRegressionDataModule,
)
from evenfeed.datamodules.proteins.labels import PerSequence
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.properties import (
    FluorescenceDataModule,
    FluorescenceDataset,
    RemoteHomologyDataModule,
    RemoteHomologyDataset,
    StabilityDataModule,
    StabilityDataset,
)
from evenfeed.datamodules.proteins.residue_labels import PerResidue
from evenfeed.datamodules.proteins.secondary_structure import (
    SecondaryStructureDataModule,
    SecondaryStructureDataset,
)
from evenfeed.datamodules.proteins.trrosetta import TRRosettaDataset
from evenfeed.datamodules.proteins.trrosetta_datamodule import TrrosettaDataModule
from evenfeed.datamodules.proteins.vocabulary import Vocabulary

__all__ = [
    "BetaLactamaseDataModule",
    "BetaModelingDataset",
    "ContactPredictionDataModule",
    "EmbedDataModule",
    "EmbedDataset",
    "FluorescenceDataModule",
    "FluorescenceDataset",
    "LanguageModelingDataModule",
    "LanguageModelingDataset",
    "MaskedLanguageModelingDataModule",
    "MaskedLanguageModelingDataset",
    "PerResidue",
    "PerSequence",
    "ProteinDataModule",
    "ProteinDataset",
    "ProteinnetDataset",
    "RemoteHomologyDataModule",
    "RemoteHomologyDataset",
    "ResidueClassificationDataModule",
    "SecondaryStructureDataModule",
    "SecondaryStructureDataset",
    "SequenceClassificationDataModule",
    "SequenceRegressionDataModule",
    "StabilityDataModule",
    "StabilityDataset",
    "TRRosettaDataset",
    "TrrosettaDataModule",
    "UniModelingDataset",
    "UnilanguageDataModule",
    "Vocabulary",
    "pad_sequences",
    "read_msa",
]
