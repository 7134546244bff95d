"""Sequences with their ids, to be turned into vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenfeed.datamodules import registry
from evenfeed.datamodules.proteins.corpora import CHAINS, CHAINS_DESCRIPTION
from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.target import Batch, Selection, Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.paths import Paths
from evenfeed.errors import ConfigError


@dataclass(frozen=True)
class Identified(Target):
    """``ids`` is a list of the records' ids."""

    def fill(self, batch: Batch, selection: Selection) -> None:
        batch["ids"] = [selection.store.text("id", row) for row in selection.rows.tolist()]

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        return batch["ids"][0], batch["input_ids"][0].numpy(), batch["input_mask"][0].numpy()

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        batch = super().collate([item[1:] for item in items], vocabulary)
        return {**batch, "ids": [item[0] for item in items]}

    def for_prediction(self) -> Target:
        return self


@registry.register_task("embed")
class EmbedDataset(ProteinDataset):
    """Any file of sequences. As in TAPE, ``convert_tokens_to_ids`` has no effect."""

    target = Identified()

    def __init__(
        self,
        data_file: Paths,
        tokenizer: Any = "iupac",
        in_memory: bool = False,
        convert_tokens_to_ids: bool = True,
        **options: Any,
    ) -> None:
        """``options`` are the keywords of ``ProteinDataset``."""
        self._load(data_file, tokenizer=tokenizer, **options)


@dataclass(kw_only=True, eq=False, repr=False)
class EmbedDataModule(ProteinDataModule):
    """The sequences to embed go in ``predict``."""

    dataset = EmbedDataset
    sample = CHAINS
    sample_description = CHAINS_DESCRIPTION

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.root is not None:
            raise ConfigError("task=embed has no benchmark folder. Set data.predict=FILE instead.")

    def _learn_schema(self) -> dict[str, Any]:
        vocabulary = Vocabulary.of(self.tokenizer)
        return {
            "vocab_size": vocabulary.vocab_size,
            "pad_token": vocabulary.pad,
            "max_length": self.max_length,
        }
