"""The protein dataset: a store, a vocabulary and a target."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.proteins import kernels
from evenfeed.datamodules.proteins.packing import protein_store
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.reading import ReadOptions
from evenfeed.datamodules.proteins.target import Batch, Selection, Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.cache import digest
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing, existing_paths
from evenfeed.errors import DataError, require_choice, require_count
from evenfeed.samplers.crops import crop
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import EpochClock

LENGTH_POLICIES = ("crop", "drop", "fail")
_VARIANT_IDENTITY = 0.8


def length_limit(role: str, max_length: int | None, too_long: str) -> int | None:
    """Return the limit on a role's records: none is cropped in testing, or lost in predicting."""
    return None if role == "predict" or (role == "test" and too_long == "crop") else max_length


def records_within(
    dataset: BatchDataset, lengths: NDArray[np.int32], max_length: int, *, fail: bool
) -> tuple[Indices, list[str]]:
    """Return the records that are short enough, and a note if there are others."""
    kept, longer = np.flatnonzero(lengths <= max_length), np.flatnonzero(lengths > max_length)
    if not len(longer):
        return kept, []
    name = dataset.record_id(int(longer[0]))
    if fail:
        raise DataError(
            f"{', '.join(dataset.files)}: record {name!r} has {lengths[longer[0]]} residues but "
            f"max_length={max_length}. Raise max_length, or set too_long to crop or drop."
        )
    note = f"{len(longer):,} record(s) longer than {max_length} were dropped, such as {name!r}."
    return kept, [note]


class _Items(Sequence[tuple[Any, ...]]):
    """A batch's items, made only if someone looks at them; ``collate_fn`` does not need to."""

    def __init__(self, dataset: "ProteinDataset", indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    @cached_property
    def made(self) -> list[tuple[Any, ...]]:
        return [self.dataset[index] for index in self.indices]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, at: Any) -> Any:
        return self.made[at]

    def sort(self, **options: Any) -> None:
        """Users' collate functions often sort their list in place."""
        self.made.sort(**options)


class ProteinDataset(BatchDataset):
    """One split of a protein task. A subclass declares ``path``, ``splits`` and ``target``.

    ``in_memory`` is accepted for TAPE's sake: the store is memory-mapped either way.
    """

    #: The file of a split under the benchmark's root.
    path: ClassVar[str] = ""
    splits: ClassVar[Sequence[str]] = ()
    target: Target = Target()

    def __init__(
        self,
        data_path: PathLike,
        split: str,
        tokenizer: Any = "iupac",
        in_memory: bool = False,
        *,
        max_length: int | None = None,
        too_long: str = "crop",
        seed: int = 0,
        cache_dir: PathLike | None = None,
    ) -> None:
        self._load(
            self.split_file(data_path, split),
            tokenizer=tokenizer,
            training=split.startswith("train"),
            max_length=max_length,
            too_long=too_long,
            seed=seed,
            cache_dir=cache_dir,
        )

    @classmethod
    def split_file(cls, data_path: PathLike, split: str) -> Path:
        require_choice("split", split, cls.splits)
        return existing(data_path) / cls.path.format(split=split)

    @classmethod
    def from_files(cls, files: Paths, **options: Any) -> Self:
        """Return a dataset of the user's own files, with the options of ``_load``."""
        dataset = cls.__new__(cls)
        dataset._load(files, **options)
        return dataset

    def _load(
        self,
        files: Paths,
        *,
        target: Target | None = None,
        tokenizer: Any = "iupac",
        read_options: ReadOptions | None = None,
        training: bool = False,
        max_length: int | None = None,
        too_long: str = "crop",
        seed: int = 0,
        cache_dir: PathLike | None = None,
    ) -> None:
        require_count("max_length", max_length)
        require_choice("too_long", too_long, LENGTH_POLICIES)
        paths = existing_paths(files)
        self.files = [str(path) for path in paths]
        self.target = target or self.target
        self.tokenizer = Vocabulary.of(tokenizer)
        self.target.check(self.tokenizer)
        self.training, self.seed = training, seed
        self.store = protein_store(paths, self.target, read_options or ReadOptions(), cache_dir)
        #: The store's records that this dataset holds; None for all.
        self.rows: Indices | None = None
        self._clock = EpochClock()
        self._crop_length = (max_length or 0) if too_long == "crop" else 0
        #: The notes that concern the files as a whole, and not only this dataset's records.
        self.file_notes: list[str] = [*self.store.facts.get("notes", []), *self._unknown_letters()]
        if max_length and too_long != "crop":
            fail = too_long == "fail"
            kept, notes = records_within(self, self.residue_counts, max_length, fail=fail)
            self.rows = kept if notes else None
            self.file_notes += notes

    def _unknown_letters(self) -> list[str]:
        letters = self.store.facts["letters"]
        unknown = {key: n for key, n in letters.items() if key not in self.tokenizer.letters}
        counts = ", ".join(f"{letter!r} x {count:,}" for letter, count in unknown.items())
        sentence = f"{sum(unknown.values()):,} residue(s) became the unknown token: {counts}."
        return [sentence] if unknown else []

    def subset(self, indices: Indices) -> Self:
        """Return a view of some records, on the same store."""
        view = copy.copy(self)
        view.rows, view._clock = self.store_rows(indices), EpochClock()
        return view

    def store_rows(self, indices: Indices) -> Indices:
        return indices if self.rows is None else self.rows[indices]

    def __len__(self) -> int:
        return len(self.store.offsets("residues")) - 1 if self.rows is None else len(self.rows)

    @property
    def residue_counts(self) -> NDArray[np.int32]:
        """Each record's length before cropping."""
        lengths = self.store.lengths("residues")
        return lengths if self.rows is None else lengths[self.rows]

    @property
    def lengths(self) -> NDArray[np.int32]:
        """Each record's tokens: its residues after cropping, cls and sep."""
        lengths = self.residue_counts
        if self._crop_length:
            np.minimum(lengths, self._crop_length, out=lengths)
        lengths += 2
        return lengths

    @property
    def fingerprint(self) -> str:
        rows = None if self.rows is None else xxhash.xxh3_128_hexdigest(self.rows.data)
        return digest([self.store.fingerprint, rows, self._crop_length, self.tokenizer.letters])

    @property
    def notes(self) -> list[str]:
        notes = list(self.file_notes)
        if self._crop_length and (cut := np.count_nonzero(self.residue_counts > self._crop_length)):
            notes.append(f"{cut:,} record(s) are cropped to {self._crop_length} residues.")
        return notes

    def labels(self) -> Mapping[str, int] | NDArray[np.floating] | None:
        return self.target.summary(self.store, self.store_rows(np.arange(len(self))))

    def consensus(self) -> list[int] | None:
        """Return the commonest token at each place, if the records are variants of one protein."""
        if not len(self) or 0 < self._crop_length < self.residue_counts.max():
            return None
        rows = self.store_rows(np.linspace(0, len(self) - 1, min(len(self), 101)).astype(np.int64))
        variants = [self.store.row("residues", row) for row in rows]
        length = int(np.median([len(variant) for variant in variants]))
        tokens = self.tokenizer.table[pad_sequences(variants)[:, :length]]
        commonest = np.array([np.bincount(column).argmax() for column in tokens.T])
        is_one_protein = np.median((tokens == commonest).mean(1)) >= _VARIANT_IDENTITY
        return commonest.tolist() if is_one_protein else None

    def record_id(self, index: int) -> str:
        return self.store.text("id", index if self.rows is None else self.rows[index])

    def record_details(self, index: int) -> dict[str, str]:
        if not self.store.facts.get("has_parents"):
            return {}
        return {"parent": self.store.text("parent", self.store_rows(np.array([index]))[0])}

    def set_epoch(self, epoch: int) -> None:
        self._clock.set_epoch(epoch)

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Batch:
        return self._make(indices, epoch)[0]

    def _make(self, indices: Indices, epoch: int) -> tuple[Batch, Selection]:
        store, tokens, epoch = self.store, self.tokenizer, epoch if self.training else 0
        rows = self.store_rows(np.asarray(indices, np.int64))
        starts, lengths = crop(
            store.offsets("residues"),
            rows,
            rows,
            self._crop_length,
            self.training,
            self.seed,
            epoch,
        )
        ids, mask = kernels.tokenize(
            store["residues"], starts, lengths, tokens.table, tokens.cls, tokens.sep, tokens.pad
        )
        batch = {"input_ids": torch.from_numpy(ids), "input_mask": torch.from_numpy(mask)}
        selection = Selection(store, rows, starts, lengths, tokens, self.seed, epoch)
        self.target.fill(batch, selection)
        return batch, selection

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        return self.target.item(*self._make(np.array([index]), self._clock.tick()))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[tuple[Any, ...]]:
        # A subclass's own items must really be made.
        if type(self).__getitem__ is ProteinDataset.__getitem__:
            return _Items(self, indices)
        return [self[index] for index in indices]

    def collate_fn(self, batch: Sequence[tuple[Any, ...]]) -> Batch:
        if isinstance(batch, _Items) and batch.dataset is self and "made" not in vars(batch):
            return self.batch(np.array(batch.indices), epoch=self._clock.tick())
        return self.target.collate(batch, self.tokenizer)
