"""Files in, batches out."""

from evenfeed._lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "base": ["FeedDataModule"],
        "adapter": ["for_lightning"],
        "audio.collator": ["DataCollatorForEnClapBart"],
        "audio.datamodule": ["AudioCaptioningDataModule"],
        "events.datamodule": ["ShardedFilesDataModule"],
        "events.filelist": ["clear_empty_paths", "to_filelist"],
        "events.jets": ["JetTaggingDataModule"],
        "events.unpickler": ["CPU_Unpickler"],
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
