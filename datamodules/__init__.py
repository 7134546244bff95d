"""Files in, batches out."""

from evenfeed._lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "base": ["FeedDataModule"],
        "adapter": ["for_lightning"],
        "audio.collator": ["DataCollatorForEnClapBart"],
        "audio.datamodule": ["AudioCaptioningDataModule"],
        "storage.readers": [
            "FastaDataset",
            "JSONDataset",
            "LMDBDataset",
            "NPZDataset",
            "dataset_factory",
        ],
        "proteins": [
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
        ],
    },
)
