"""trRosetta's data: alignments, with binned distances and angles between residues."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from evenfeed.datamodules import registry
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.proteins import alignments, coevolution
from evenfeed.datamodules.proteins.alignments import GEOMETRY, as_alignment
from evenfeed.datamodules.proteins.coevolution import STATES, Alignment
from evenfeed.datamodules.proteins.dataset import LENGTH_POLICIES, records_within
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.target import IGNORE_INDEX, Batch
from evenfeed.datamodules.storage import paths
from evenfeed.datamodules.storage.cache import digest
from evenfeed.datamodules.storage.paths import PathLike, Paths
from evenfeed.errors import DataError, MissingFileError, require_choice, require_count
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import EpochClock, below, new_stream, shuffle, uniform

MAX_DEPTH = 20_000
# The covariance and the features then take 9 GB.
MAX_FEATURIZED_RESIDUES = 1_500
_SHALLOW = 10
# Reports name the folders of more files than this.
_LISTED = 3
_DEPTH, _WINDOW = 12, 13


def _files_in(files: Paths) -> list[Path]:
    found = []
    for path in paths.existing_paths(files):
        members = sorted(path.iterdir()) if path.is_dir() else []
        known = [file for file in members if paths.format_suffix(file) in alignments.SUFFIXES]
        found += known or [path]
    return found


@registry.register_task("trrosetta")
class TRRosettaDataset(BatchDataset):
    """An item is ``msa`` and the bins of distance, omega, theta and phi.

    ``tokenizer`` and ``in_memory`` are accepted for TAPE's sake.
    """

    splits: ClassVar[Sequence[str]] = ("train", "valid")
    jobs_per_parcel = 1

    def __init__(
        self,
        data_path: PathLike,
        split: str,
        tokenizer: Any = "iupac",
        in_memory: bool = False,
        max_seqlen: int = 300,
        *,
        seed: int = 0,
        cache_dir: PathLike | None = None,
    ) -> None:
        require_count("max_seqlen", max_seqlen, minimum=0)
        files, training = self.split_files(data_path, split), split == "train"
        self._load(files, training=training, max_length=max_seqlen, seed=seed, cache_dir=cache_dir)

    @classmethod
    def split_files(cls, data_path: PathLike, split: str) -> list[Path]:
        require_choice("split", split, cls.splits)
        listing = paths.existing(paths.existing(data_path) / f"trrosetta/{split}_files.txt")
        with paths.open_text(listing) as stream:
            files = [listing.parent / "npz" / name for name in sorted(set(stream.read().split()))]
        if missing := [file for file in files if not file.exists()]:
            raise MissingFileError(
                f"{listing} lists {len(missing)} file(s) that are absent, such as {missing[0]}. "
                "Add them, or take them off the list."
            )
        if not files:
            raise DataError(f"{listing} is empty. List the split's npz files in it.")
        return files

    @classmethod
    def from_files(cls, files: Paths, **options: Any) -> Self:
        """Return a dataset of npz files, alignments or folders, with the options of ``_load``."""
        dataset = cls.__new__(cls)
        dataset._load(_files_in(files), **options)
        return dataset

    def _load(
        self,
        files: list[Path],
        *,
        labelled: bool = True,
        training: bool = False,
        features: bool = False,
        max_length: int | None = None,
        too_long: str = "crop",
        seed: int = 0,
        cache_dir: PathLike | None = None,
    ) -> None:
        require_choice("too_long", too_long, LENGTH_POLICIES)
        self.files = list(
            dict.fromkeys(str(f.parent if len(files) > _LISTED else f) for f in files)
        )
        self.store = alignments.alignment_store(files, labelled=labelled, cache_dir=cache_dir)
        self.training, self.seed, self._features = training, seed, features
        self._max_length = max_length or alignments.MAX_COLUMNS
        self._clock = EpochClock()
        self._rows, self._dropped = np.arange(len(self.store["shape"])), list[str]()
        if too_long != "crop":
            self._rows, self._dropped = records_within(
                self, self.store["shape"][:, 1], self._max_length, fail=too_long == "fail"
            )
        if features and self.lengths.max(initial=0) > MAX_FEATURIZED_RESIDUES:
            raise DataError(
                f"{self.files[0]}: record {self.record_id(int(self.lengths.argmax()))!r} has "
                f"{self.lengths.max():,} residues, and features are made of at most "
                f"{MAX_FEATURIZED_RESIDUES:,}. Divide it into domains."
            )

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def lengths(self) -> NDArray[np.int32]:
        return np.minimum(self.store["shape"][self._rows, 1], self._max_length)

    @property
    def fingerprint(self) -> str:
        rows = xxhash.xxh3_128_hexdigest(self._rows.data)
        return digest([self.store.fingerprint, rows, self._max_length])

    @property
    def notes(self) -> list[str]:
        depths, lengths = self.store["shape"][self._rows].T
        facts = self.store.facts
        too_deep = (depths > MAX_DEPTH).sum() * (not self.training)
        counts = {
            f"record(s) are cropped to {self._max_length} residues": (lengths > self.lengths).sum(),
            f"alignment(s) are cut to their first {MAX_DEPTH:,} rows": too_deep,
            "record(s) are one sequence, which gives no pair features": (depths == 1).sum(),
            "letter(s) outside the 20 amino acids became gaps": facts["odd_letters"],
            "lower-case query residue(s) are insertions, not in the maps": facts[
                "query_insertions"
            ],
        }
        return self._dropped + [f"{count:,} {what}." for what, count in counts.items() if count]

    def record_id(self, index: int) -> str:
        return self.store.text("id", self._rows[index])

    def alignment(self, index: int) -> Alignment:
        """Return a record's whole matrix, read-only."""
        row = self._rows[index]
        return self.store.row("msa", row).reshape(self.store["shape"][row])

    def set_epoch(self, epoch: int) -> None:
        self._clock.set_epoch(epoch)

    def _chosen_rows(self, depth: int, epoch: int, key: int) -> Indices:
        if not self.training or depth < _SHALLOW:
            return np.arange(min(depth, MAX_DEPTH))
        stream = new_stream(self.seed, epoch, key, _DEPTH)
        count = int(_SHALLOW * (depth / _SHALLOW) ** uniform(stream) - _SHALLOW)
        rows = np.arange(depth)
        shuffle(stream, rows[1:])
        return rows[: 1 + min(count, MAX_DEPTH)]

    def _item(self, index: int, epoch: int) -> tuple[Any, ...]:
        msa, row, epoch = self.alignment(index), self._rows[index], epoch if self.training else 0
        depth, length = msa.shape
        starts = max(length - self._max_length, 0) + 1
        start = below(new_stream(self.seed, epoch, row, _WINDOW), starts)
        window = slice(start, start + self._max_length)
        msa = msa[self._chosen_rows(depth, epoch, row), window]
        if "bins" not in self.store:
            return (msa,)
        bins = self.store.row("bins", row).reshape(length, length, -1)[window, window]
        dist, *angles = bins.transpose(2, 0, 1).astype(np.int64, order="C")
        np.fill_diagonal(dist, IGNORE_INDEX)
        return msa, dist, *angles

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        return self._item(index, self._clock.tick())

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Batch:
        return self.collate_fn([self._item(index, epoch) for index in indices])

    def collate_fn(self, batch: Sequence[tuple[Any, ...]]) -> Batch:
        msas, *geometry = zip(*batch, strict=True)
        if self._features:
            inputs = {
                "features": pad_sequences([self.featurize(msa) for msa in msas]),
                "protein_length": torch.tensor([msa.shape[1] for msa in msas]),
            }
        else:
            # The state past the last stands for padding, whose row of the table is zero.
            table = np.eye(STATES + 1, STATES, dtype=np.float32)
            inputs = {"msa1hot": torch.from_numpy(table.take(pad_sequences(msas, STATES), 0))}
        return inputs | {
            name: torch.from_numpy(pad_sequences(maps, IGNORE_INDEX if name == "dist" else 0))
            for name, maps in zip(GEOMETRY, geometry, strict=False)
        }

    @staticmethod
    def featurize(msa: Any) -> Tensor:
        """Return float32 ``[526, L, L]`` for an ``[N, L]`` matrix."""
        return coevolution.featurize(as_alignment(msa))

    @staticmethod
    def reweight(msa1hot: Any) -> Tensor:
        """Return ``[N]``. Like the next two, it takes the one-hot or the plain matrix."""
        return torch.from_numpy(coevolution.row_weights(_states(msa1hot)))

    @staticmethod
    def extract_features_1d(msa1hot: Any, weights: Any) -> Tensor:
        """Return ``[L, 42]``."""
        msa = _states(msa1hot)
        return coevolution.site_features(msa, _weights(weights, msa))

    @staticmethod
    def extract_features_2d(msa1hot: Any, weights: Any) -> Tensor:
        """Return ``[L, L, 442]``."""
        msa = _states(msa1hot)
        features = torch.empty(coevolution.PAIR_FEATURES, msa.shape[1], msa.shape[1])
        coevolution.fill_pair_features(msa, _weights(weights, msa), features)
        return features.permute(1, 2, 0)


def _states(msa: Any) -> Alignment:
    values = torch.as_tensor(msa).cpu().numpy() if isinstance(msa, Tensor) else np.asarray(msa)
    if values.ndim != 3:
        return as_alignment(values)
    # A product is several times faster than argmax; counting from 1 shows up padding.
    states = values.reshape(-1, STATES) @ np.arange(1, STATES + 1, dtype=np.float32)
    if states.min(initial=1) < 1:
        raise DataError("The one-hot alignment has padding. Cut it to its own rows and columns.")
    return as_alignment(states.reshape(values.shape[:2]) - 1)


def _weights(weights: Any, msa: Alignment) -> NDArray[np.float32]:
    values = torch.as_tensor(weights).float().cpu().numpy()
    if values.shape != msa.shape[:1]:
        raise DataError(f"There are {values.size} weights for {len(msa)} rows. Give one for each.")
    return values
