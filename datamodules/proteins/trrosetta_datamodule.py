"""The DataModule of trRosetta's alignments and geometry."""

from dataclasses import dataclass
from typing import Any

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.budget import BudgetedDataModule
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.overlap import Overlap, shared_keys
from evenfeed.datamodules.proteins.datamodule import SAMPLES
from evenfeed.datamodules.proteins.dataset import length_limit
from evenfeed.datamodules.proteins.trrosetta import TRRosettaDataset
from evenfeed.datamodules.storage import paths
from evenfeed.datamodules.storage.paths import Paths
from evenfeed.errors import ConfigError, require_count


@dataclass(kw_only=True, eq=False, repr=False)
class TrrosettaDataModule(BudgetedDataModule):
    """Files are npz files or folders of them; ``predict`` also takes alignments and sequences.

    ``max_tokens`` counts pairs of residues.
    """

    #: Under too_long="crop", test and predict records stay whole.
    max_length: int | None = 300
    #: "crop", "drop" or "fail".
    too_long: str = "crop"
    #: Give ``features`` and ``protein_length``, made by the workers, in place of ``msa1hot``.
    featurize: bool = False
    #: Alignments have one fixed alphabet.
    tokenizer: Any = "iupac"

    sample_description = (
        "100 short PDB chains from ProMod3, with shallow alignments to its other chains"
    )
    default_max_tokens = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("max_length", self.max_length, minimum=0)
        if self.tokenizer != "iupac":
            raise ConfigError(
                "task=trrosetta reads alignments, not tokens, so it takes no tokenizer and no "
                "pretrained model. Use model=cnn, or task=contact_prediction."
            )

    def _cost_power(self) -> int:
        return 2

    def _files(self, role: Role) -> dict[str, Paths]:
        split = {"val": "valid"}.get(role, role)
        if (own := getattr(self, role)) is not None:
            return {**paths.named_by_stem(own)} if role == "test" else {role: own}
        if self.root is not None and split in TRRosettaDataset.splits:
            return {role: TRRosettaDataset.split_files(self.root, split)}
        return {"sample": SAMPLES / "trrosetta" / split} if self.uses_sample else {}

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        return {
            name: TRRosettaDataset.from_files(
                files,
                labelled=role != "predict",
                training=role == "train",
                features=self.featurize,
                max_length=length_limit(role, self.max_length, self.too_long),
                too_long=self.too_long,
                seed=self.seed,
                cache_dir=self.cache_dir,
            )
            for name, files in self._files(role).items()
        }

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        splits: dict[str, Any] = self.splits()
        queries = {
            name: [
                (data.record_id(at), [data.alignment(at)[0].tobytes()]) for at in range(len(data))
            ]
            for name, data in splits.items()
        }
        return shared_keys("equal query sequences", queries, exact=True)
