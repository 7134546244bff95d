"""Secondary structure in three or eight states."""

from dataclasses import dataclass
from typing import Any

from evenfeed.datamodules import registry
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.published import PublishedDataModule
from evenfeed.datamodules.proteins.residue_labels import PerResidue
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import require_choice

# Programs differ in their letter for a loop, and DSSP 4 added P for polyproline.
_COILS = (("-", "C"), ("L", "C"), ("P", "C"))
_EIGHT_TO_THREE = (("G", "H"), ("I", "H"), ("B", "E"), ("S", "C"), ("T", "C"), *_COILS)


def _states(num_classes: int, valid_mask: bool | None) -> PerResidue:
    require_choice("num_classes", num_classes, (3, 8))
    if num_classes == 8:
        return PerResidue("ss8", "GHIBESTC", _COILS, ("dssp8", "sst8"), valid_mask)
    other_fields = ("dssp3", "sst3", "dssp8", "sst8")
    return PerResidue("ss3", "HEC", _EIGHT_TO_THREE, other_fields, valid_mask)


@registry.register_task("secondary_structure", num_labels=3)
class SecondaryStructureDataset(ProteinDataset):
    """Helix, strand or coil for each residue, or DSSP's eight states."""

    path = "secondary_structure/secondary_structure_{split}.lmdb"
    splits = ("train", "valid", "casp12", "ts115", "cb513")
    target = _states(3, valid_mask=False)

    def __init__(
        self,
        data_path: PathLike,
        split: str,
        tokenizer: Any = "iupac",
        in_memory: bool = False,
        *,
        num_classes: int = 3,
        valid_mask: bool = False,
        **options: Any,
    ) -> None:
        """``options`` are the keywords of ``ProteinDataset``."""
        self.target = _states(num_classes, valid_mask)
        super().__init__(data_path, split, tokenizer, in_memory, **options)


@dataclass(kw_only=True, eq=False, repr=False)
class SecondaryStructureDataModule(PublishedDataModule):
    #: 3 or 8.
    num_classes: int = 3
    #: Leave unresolved residues out of the loss and the metrics. TAPE does not.
    #: A ``mask_file`` is always applied.
    valid_mask: bool = False

    dataset = SecondaryStructureDataset
    sample = "secondary_structure/{split}.csv.gz"
    sample_description = "3,000 PDB chains from ProMod3's structure database, split by cluster"
    default_max_tokens = 2048

    def _target(self) -> PerResidue:
        return _states(self.num_classes, self.valid_mask or (None if self.mask_file else False))
