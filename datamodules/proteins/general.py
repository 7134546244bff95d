"""The three tasks for a user's own labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evenfeed.datamodules.proteins.classes import stated_classes
from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.labels import PerSequence
from evenfeed.datamodules.proteins.residue_labels import PerResidue
from evenfeed.datamodules.proteins.target import Target
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import ConfigError


class _Numbers(ProteinDataset):
    target = PerSequence("label")


class _Classes(ProteinDataset):
    target = PerSequence("label", dtype=str)


class _ResidueClasses(ProteinDataset):
    target = PerResidue("label", other_fields=("dssp3", "ss3", "dssp8", "ss8"), valid_mask=None)


@dataclass(kw_only=True, eq=False, repr=False)
class _GeneralDataModule(ProteinDataModule):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.root is not None and not self.dataset.path:
            raise ConfigError("This task has no benchmark for data.root. Set data.train=FILE.")


@dataclass(kw_only=True, eq=False, repr=False)
class _ClassificationDataModule(_GeneralDataModule):
    #: The class names in the order of their numbers: a list, a file with one a line, or a table
    #: of number and name. By default, the labels that occur.
    classes: Sequence[Any] | PathLike | None = None

    @cached_property
    def _stated_classes(self) -> tuple[str, ...]:
        if self.classes is None:
            return ()
        if self._given_schema.get("stated_classes") == str(self.classes):
            return tuple(self._given_schema["classes"])  # their file need not exist any more
        return stated_classes(self.classes)

    def _target(self) -> Target:
        target: Any = super()._target()
        return replace(target, classes=self._stated_classes) if self._stated_classes else target

    def _learn_schema(self) -> dict[str, Any]:
        schema = super()._learn_schema()
        if len(schema["classes"]) < 2:
            raise ConfigError(
                f"The data has only the classes {schema['classes']}, so there is nothing to "
                "learn. Check data.label_column."
            )
        return schema | ({"stated_classes": str(self.classes)} if self._stated_classes else {})


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceRegressionDataModule(_GeneralDataModule):
    """A number for each sequence."""

    dataset = _Numbers
    sample = "gb1_stability/{split}.csv.gz"
    sample_description = "folding energies of single mutants of GB1 (Nisthal et al. 2019)"


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceClassificationDataModule(_ClassificationDataModule):
    """A named class for each sequence."""

    dataset = _Classes
    sample = "clusters/{split}.csv.gz"
    sample_description = "PDB chains from ProMod3, labelled with their sequence cluster"


@dataclass(kw_only=True, eq=False, repr=False)
class ResidueClassificationDataModule(_ClassificationDataModule):
    """A named class for each residue. Residues whose ``valid_mask`` is 0 are ignored."""

    dataset = _ResidueClasses
    sample = "secondary_structure/{split}.csv.gz"
    sample_description = "DSSP's eight states for 3,000 PDB chains from ProMod3, split by cluster"
    default_max_tokens = 2048
