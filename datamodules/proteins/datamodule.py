"""The DataModule that every protein task declares itself on."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from evenfeed.datamodules.base import Role
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.overlap import Overlap
from evenfeed.datamodules.proteins import class_check, saved_splits
from evenfeed.datamodules.proteins.audit import audit
from evenfeed.datamodules.proteins.classes import Labelled, stored_classes
from evenfeed.datamodules.proteins.dataset import ProteinDataset, length_limit
from evenfeed.datamodules.proteins.file_options import OwnFilesDataModule
from evenfeed.datamodules.proteins.labels import PerSequence, label_scale
from evenfeed.datamodules.proteins.splits import LEFT_OUT, TEST, VAL, Split
from evenfeed.datamodules.proteins.target import Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing, named_by_stem
from evenfeed.errors import ConfigError, DataError, MissingFileError

log = logging.getLogger(__name__)

SAMPLES = Path(__file__).parent / "samples"
_SPLIT_NAMES = {"train": "train", "val": "valid", "test": "test"}
_LABELLED_ROLES: tuple[Role, ...] = ("train", "val", "test")


@dataclass(kw_only=True, eq=False, repr=False)
class ProteinDataModule(OwnFilesDataModule):
    """A subclass names its ``dataset`` class, and its ``sample`` if it has one."""

    tokenizer: Any = "iupac"
    #: Residues that the model sees at once.
    max_length: int | None = None
    #: "crop", "drop" or "fail". Under "crop", test records stay whole and models window them.
    too_long: str = "crop"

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
        parts = self._parts(role)
        if role == "val" and not parts and self.train and self._placement().rank == 0:
            log.info(
                "There is no validation data, so the best checkpoint is simply the last. "
                "Set data.val or data.val_fraction to have some."
            )
        return {name: self._with_classes(part, role) for name, part in parts.items()}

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
        dataset = self.dataset.from_files(
            files,
            target=self._target().for_prediction() if role == "predict" else self._target(),
            tokenizer=self.tokenizer,
            read_options=self._read_options(files, role),
            training=role == "train",
            max_length=length_limit(role, self.max_length, self.too_long),
            too_long=self.too_long,
            seed=self.seed,
            cache_dir=self.cache_dir,
        )
        marks = {name.lower() for name in dataset.store.facts["split_names"]}
        if role in ("val", "test") and files is not self.train and "train" in marks:
            dataset.file_notes.append(
                "Some records are marked train, yet all are scored. Only data.train is divided by "
                "its split column."
            )
        if self.strict and (losses := dataset.store.facts["losses"]):
            raise DataError(f"{losses[0]} Correct them, or set data.strict=false.")
        return dataset

    def _parts(self, role: Role) -> dict[str, Any]:
        """Return a role's own files or, failing those, its share of the training files."""
        if role == "train" and self._whole is not None:
            return self._share(self._whole, role)
        if files := self._files(role):
            return {name: self._dataset(paths, role) for name, paths in files.items()}
        if role == "predict" or self.train is None or self._split is None:
            return {}
        return self._share(self._dataset(self.train, role), role)

    @cached_property
    def _whole(self) -> ProteinDataset | None:
        """The user's training files before they are split."""
        whole = None if self.train is None else self._dataset(self.train, "train")
        return whole if isinstance(whole, ProteinDataset) else None

    @cached_property
    def _split(self) -> Split | None:
        if self._whole is None:
            return None
        split = self._splitter.make(
            self._whole.store,
            ", ".join(self._whole.files),
            unfilled={code for code in (VAL, TEST) if not self._files(_LABELLED_ROLES[code])},
            wild_type=self._wild_type,
            earlier=self._given_schema.get("split"),
        )
        if split and self._placement().rank == 0:
            log.info("data.train is split %s.", split.how)
        return split

    def _share(self, whole: ProteinDataset, role: Role) -> dict[str, ProteinDataset]:
        if self._split is None:
            whole.file_notes = list(dict.fromkeys(whole.file_notes + self._splitter.remarks))
            return {role: whole}
        parts = self._split.rows(role)
        if role == "train" and not parts:
            raise DataError(
                f"{', '.join(whole.files)}: no record is marked train. Give the file as "
                "data.test, or set data.split=random."
            )
        notes = whole.file_notes + self._split_notes(self._split) if role == "train" else []
        shares = {}
        for name, rows in parts.items():
            indices = rows if whole.rows is None else np.flatnonzero(np.isin(whole.rows, rows))
            shares[name] = whole.subset(indices)
            shares[name].file_notes = notes
        return shares

    def _split_notes(self, split: Split) -> list[str]:
        notes = list(self._splitter.remarks)
        if len(unplaced := np.flatnonzero(split.codes == LEFT_OUT)) and self._whole is not None:
            name = self._whole.store.text("id", unplaced[0])
            problem = f"{len(unplaced):,} record(s) are in no split, such as {name!r}"
            if self.strict:
                raise DataError(f"{problem}. Give them one, or set data.strict=false.")
            notes.append(f"{problem}, and were left out.")
        for role in _LABELLED_ROLES[1:]:
            if (count := sum(map(len, split.rows(role).values()))) and self._files(role):
                notes.append(f"{count:,} record(s) marked {role} are unused: it has its own files.")
        return notes

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        """The checkpoint's classes, or those that occur in any split."""
        if "classes" in self._given_schema:
            return tuple(self._given_schema["classes"])
        names: set[str] = set()
        for role in _LABELLED_ROLES:
            with suppress(MissingFileError):  # a stage that needs the file will say so
                for part in self._parts(role).values():
                    names.update(stored_classes(part.store))
        target: Any = self._target()
        return tuple(target.learn_classes(names))

    def _with_classes(self, dataset: Any, role: Role) -> Any:
        target = getattr(dataset, "target", None)
        if not isinstance(target, Labelled) or not stored_classes(dataset.store):
            return dataset
        dataset.target = replace(target, model_classes=self._classes)
        notes = class_check.unknown_class_notes(dataset, dataset.target, strict=self.strict)
        if role != "train" and not self._given_schema:
            with suppress(MissingFileError):
                for training in self.datasets("train").values():
                    notes += class_check.untrained_class_notes(dataset, training)
        dataset.file_notes = dataset.file_notes + notes
        return dataset

    def _learn_schema(self) -> dict[str, Any]:
        training: Any = next(iter(self._required("train").values()))
        vocabulary, target = Vocabulary.of(self.tokenizer), training.target
        schema = {
            "vocab_size": vocabulary.vocab_size,
            "pad_token": vocabulary.pad,
            "max_length": self.max_length,
            "read": self._reading_schema(),
            **target.schema(training.store),
        }
        if isinstance(target, PerSequence) and not target.has_classes:
            schema |= label_scale(training.labels())  # the store may hold test records too
            schema["consensus"] = training.consensus()
        if self._whole is not None:
            schema["split"] = self._splitter.record(self._split, self._whole.store)
        return schema

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        splits = {name: s for name, s in self.splits().items() if isinstance(s, ProteinDataset)}
        return audit(splits, thorough=thorough)

    def save_artifacts(self, folder: Path) -> None:
        # A stage that did not need the training files does not read them for this.
        split, path = vars(self).get("_split"), folder / "split.csv"
        if split is None or self._whole is None:
            return
        if not self.split_file or existing(self.split_file).resolve() != path.resolve():
            saved_splits.write_split(split, self._whole.store, path)
