"""The tasks that learn from sequences alone: Pfam, and the beta-lactamase families."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from evenfeed.datamodules import registry
from evenfeed.datamodules.base import Role
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.language import MaskedTokens, NextTokens
from evenfeed.datamodules.proteins.published import PublishedDataModule
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.samplers.plan import Indices

CHAINS = "secondary_structure/{split}.csv.gz"
CHAINS_DESCRIPTION = "sequences of 3,000 PDB chains from ProMod3's structure database"
_SPLITS = ("train", "valid", "holdout")
#: The last decimal digits of the hashes of each split's sequences.
_DIGITS = {"valid": [0], "holdout": [1], "train": [*range(2, 10)]}


@registry.register_task("masked_language_modeling")
class MaskedLanguageModelingDataset(ProteinDataset):
    """Pfam domains with some residues hidden."""

    path = "pfam/pfam_{split}.lmdb"
    splits = _SPLITS
    target: MaskedTokens = MaskedTokens()

    def __init__(
        self,
        data_path: PathLike,
        split: str,
        tokenizer: Any = "iupac",
        in_memory: bool = False,
        *,
        mask_rate: float = 0.15,
        **options: Any,
    ) -> None:
        """``options`` are the keywords of ``ProteinDataset``."""
        self.target = replace(self.target, rate=mask_rate)
        super().__init__(data_path, split, tokenizer, in_memory, **options)


@registry.register_task("language_modeling")
class LanguageModelingDataset(ProteinDataset):
    """Pfam domains, to be predicted from left to right."""

    path = "pfam/pfam_{split}.lmdb"
    splits = _SPLITS
    target = NextTokens()


@registry.register_task("beta_lactamase")
class BetaModelingDataset(MaskedLanguageModelingDataset):
    """Masked modelling on one FASTA file for each split."""

    path = "unilanguage/{split}_combined.fasta"
    target = MaskedTokens(families=False)


@registry.register_task("unilanguage")
class UniModelingDataset(BetaModelingDataset):
    """Masked modelling on one FASTA file, split 80/10/10 by a hash of each sequence."""

    path = "unilanguage/PF00144_full_length_sequences_labeled.fasta"

    def __init__(self, data_path: PathLike, split: str, *args: Any, **options: Any) -> None:
        super().__init__(data_path, split, *args, **options)
        self.rows = self.store_rows(_members(self, split))


def _members(dataset: ProteinDataset, split: str) -> Indices:
    hashes = dataset.store["hash"][dataset.store_rows(np.arange(len(dataset)))]
    return np.flatnonzero(np.isin(hashes % 10, _DIGITS[split]))


@dataclass(kw_only=True, eq=False, repr=False)
class _MaskedDataModule(ProteinDataModule):
    #: The share of residues that get a target.
    mask_rate: float = 0.15

    dataset: ClassVar[type[MaskedLanguageModelingDataset]]
    sample = CHAINS

    def _target(self) -> MaskedTokens:
        return replace(self.dataset.target, rate=self.mask_rate)

    def _learn_schema(self) -> dict[str, Any]:
        return {**super()._learn_schema(), "mask_token": Vocabulary.of(self.tokenizer).mask}


@dataclass(kw_only=True, eq=False, repr=False)
class MaskedLanguageModelingDataModule(_MaskedDataModule, PublishedDataModule):
    dataset = MaskedLanguageModelingDataset
    sample_description = f"{CHAINS_DESCRIPTION}, not Pfam"


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelingDataModule(PublishedDataModule):
    dataset = LanguageModelingDataset
    sample = CHAINS
    sample_description = f"{CHAINS_DESCRIPTION}, not Pfam"


@dataclass(kw_only=True, eq=False, repr=False)
class BetaLactamaseDataModule(_MaskedDataModule):
    dataset = BetaModelingDataset
    sample_description = f"{CHAINS_DESCRIPTION}, not beta-lactamases"


@dataclass(kw_only=True, eq=False, repr=False)
class UnilanguageDataModule(_MaskedDataModule):
    dataset = UniModelingDataset
    sample_description = f"{CHAINS_DESCRIPTION}, not the family PF00144"

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        opened: dict[str, Any] = super()._open(role)
        if self.root is None or getattr(self, role) is not None:
            return opened
        return {name: whole.subset(_members(whole, name)) for name, whole in opened.items()}
