"""Knowledge graphs and rare-disease patients."""

from evenfeed.datamodules.patients.dataset import PatientDataset
from evenfeed.datamodules.patients.link_prediction import LinkPredictionDataModule
from evenfeed.datamodules.patients.loading import load_graph
from evenfeed.datamodules.patients.rare_disease import (
    CausalGeneDiscoveryDataModule,
    DiseaseCharacterizationDataModule,
    PatientsLikeMeDataModule,
)

__all__ = [
    "CausalGeneDiscoveryDataModule",
    "DiseaseCharacterizationDataModule",
    "LinkPredictionDataModule",
    "PatientDataset",
    "PatientsLikeMeDataModule",
    "load_graph",
]
