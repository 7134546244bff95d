"""Targets for language models: hidden residues, or the sequence itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from evenfeed.datamodules.proteins import kernels
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.target import IGNORE_INDEX, Batch, Selection, Target
from evenfeed.datamodules.proteins.vocabulary import AMINO_ACIDS, Vocabulary
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import StoreWriter
from evenfeed.errors import ConfigError

_AMINO_ACID_BYTES = np.frombuffer(AMINO_ACIDS.encode(), np.uint8)


@dataclass(frozen=True, repr=False)
class _Unlabelled(Target):
    #: End each item with Pfam's ``clan`` and ``family``, or -1 where a record has no such number.
    families: bool = field(default=True, kw_only=True)

    def __repr__(self) -> str:
        # The cache key: Pfam is large, and one store serves every kind of language model.
        return "Unlabelled()"

    def parse(self, record: Record, length: int) -> list[Any]:
        numbers = (record.get("clan"), record.get("family"))
        return [value if isinstance(value, int | np.integer) else -1 for value in numbers]

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        writer.add("families", np.array(parsed, np.int32))

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        families = selection.store["families"][selection.rows[0]].tolist() if self.families else []
        return *super().item(batch, selection), *families


@dataclass(frozen=True, repr=False)
class MaskedTokens(_Unlabelled):
    """``targets`` is the true token of each chosen residue, else -1.

    Of the chosen, 80% become the mask token, 10% one of the 20 amino acids, and 10% stay.
    """

    rate: float = 0.15

    def check(self, vocabulary: Vocabulary) -> None:
        if not (isinstance(self.rate, int | float) and 0 < self.rate <= 1):
            raise ConfigError(f"mask_rate={self.rate!r} must be above 0 and at most 1.")
        if vocabulary.mask is None:
            raise ConfigError(
                f"The vocabulary {vocabulary.name!r} has no mask token, which masked modelling "
                "needs. Use tokenizer=iupac."
            )

    def fill(self, batch: Batch, selection: Selection) -> None:
        vocabulary = selection.vocabulary
        targets = kernels.mask_tokens(
            batch["input_ids"].numpy(),
            selection.rows,
            selection.lengths,
            float(self.rate),
            vocabulary.mask or 0,
            vocabulary.table.take(_AMINO_ACID_BYTES),
            selection.seed,
            selection.epoch,
        )
        batch["targets"] = torch.from_numpy(targets)


@dataclass(frozen=True, repr=False)
class NextTokens(_Unlabelled):
    """``targets`` is ``input_ids``, unshifted and padded with -1."""

    def fill(self, batch: Batch, selection: Selection) -> None:
        ids, mask = batch["input_ids"].numpy(), batch["input_mask"].numpy()
        batch["targets"] = torch.from_numpy(np.where(mask, ids, IGNORE_INDEX))

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        ids, mask, _, *families = super().item(batch, selection)
        return ids, mask, *families

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        batch = super().collate([item[:2] for item in items], vocabulary)
        targets = pad_sequences([item[0] for item in items], IGNORE_INDEX)
        return {**batch, "targets": torch.from_numpy(targets)}
