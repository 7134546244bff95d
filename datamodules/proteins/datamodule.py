"""The DataModule that every protein task declares itself on."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.budget import BudgetedDataModule
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.sources import ReadOptions
from evenfeed.datamodules.proteins.target import Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.paths import PathLike, Paths, named_by_stem
from evenfeed.errors import ConfigError

SAMPLES = Path(__file__).parent / "samples"
_SPLIT_NAMES = {"train": "train", "val": "valid", "test": "test"}


@dataclass(kw_only=True, eq=False, repr=False)
class ProteinDataModule(BudgetedDataModule):
    """A subclass names its ``dataset`` class, and its ``sample`` if it has one."""

    tokenizer: Any = "iupac"
    #: Residues that the model sees at once.
    max_length: int | None = None
    #: "crop", "drop" or "fail". Under "crop", test records stay whole and models window them.
    too_long: str = "crop"
    sequence_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None

    dataset: ClassVar[type[ProteinDataset]]
    #: The sample's file under ``samples/``, with ``{split}`` for train, valid or test.
    sample: ClassVar[str] = ""

    def _target(self) -> Target:
        return self.dataset.target

    def _root(self) -> PathLike | None:
        """Return the folder of the published benchmark, if one is to be read."""
        return self.root

    def _cost_power(self) -> int:
        return self._target().cost_power

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        return {name: self._dataset(files, role) for name, files in self._files(role).items()}

    def _files(self, role: Role) -> dict[str, Paths]:
        own = getattr(self, role)
        if own is not None:
            return {**named_by_stem(own)} if role == "test" else {role: own}
        if (root := self._root()) is not None:
            return self._benchmark_files(root, role)
        if not self.uses_sample:
            return {}
        if not self.sample:
            raise ConfigError("This task has no bundled sample. Set data.root or data.train.")
        return {"sample": SAMPLES / self.sample.format(split=_SPLIT_NAMES[role])}

    def _benchmark_files(self, root: PathLike, role: Role) -> dict[str, Paths]:
        if role == "train":
            return {role: self.dataset.split_file(root, "train")}
        names = [
            split
            for split in self.dataset.splits
            if not split.startswith("train") and (split == "valid") == (role == "val")
        ]
        files = {name: self.dataset.split_file(root, name) for name in names}
        for name, path in files.items():
            if not path.exists():
                self._warn_once(f"The split {name} is not evaluated: {path} is absent.")
        return {name: path for name, path in files.items() if path.exists()}

    def _dataset(self, files: Paths, role: Role) -> ProteinDataset:
        stays_whole = role == "predict" or (role == "test" and self.too_long == "crop")
        read_options = {field.name: getattr(self, field.name) for field in fields(ReadOptions)}
        return self.dataset.from_files(
            files,
            target=self._target().for_prediction() if role == "predict" else self._target(),
            tokenizer=self.tokenizer,
            read_options=ReadOptions(**read_options),
            training=role == "train",
            max_length=None if stays_whole else self.max_length,
            too_long=self.too_long,
            seed=self.seed,
            cache_dir=self.cache_dir,
        )

    def _learn_schema(self) -> dict[str, Any]:
        training: Any = next(iter(self._required("train").values()))
        vocabulary = Vocabulary.of(self.tokenizer)
        return {
            "vocab_size": vocabulary.vocab_size,
            "pad_token": vocabulary.pad,
            "max_length": self.max_length,
            **training.target.schema(training.store),
        }
