"""A split of event files as the loader sees it: windows in, batches out."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.dataset import BatchDataset, Share
from evenfeed.datamodules.events import columns, statistics
from evenfeed.datamodules.events.config import Input
from evenfeed.datamodules.events.decoder import Chooser, Decoder
from evenfeed.datamodules.events.rows import Rows
from evenfeed.datamodules.events.split import Split
from evenfeed.datamodules.events.window import Batch, DecodedWindow, PendingBatches
from evenfeed.datamodules.storage.cache import digest
from evenfeed.samplers.batching import FixedSizeSampler
from evenfeed.samplers.plan import RANKS, Indices
from evenfeed.samplers.shards import Piece, Shards, Window

# Raise it when the same files and seed give another order, so that old checkpoints are refused.
_ORDER_VERSION = 1


class SlotSampler(FixedSizeSampler):
    """Fixes only the sizes of batches; the dataset fills each rank's slots from its windows."""

    def __init__(self, shards: Shards, *, batch_size: int) -> None:
        super().__init__(shards.num_slots, batch_size=batch_size, shuffle=False, seed=shards.seed)
        self._window = shards.window_slots

    def settings(self, world_size: int) -> dict[str, int | None]:
        return {RANKS: world_size, "batch_size": self.batch_size, "shuffle_window": self._window}


class WindowJob(NamedTuple):
    window: Window
    batches: range
    with_record_index: bool
    for_worker: bool


class EventDataset(BatchDataset):
    """Records are the selected rows, numbered in the order of the files."""

    jobs_per_parcel = 1

    def __init__(
        self, split: Split, inputs: Mapping[str, Input], *, window: int | None, seed: int
    ) -> None:
        self.split, self.inputs = split, inputs
        self.files = [file.path for file in split.files]
        self._decoder = Decoder(split)
        self._draw = None
        if split.weights and len(self):
            self._draw = statistics.weighted_draw(split, split.weights)
        sizes = [len(paths) for paths in split.groups.values()]
        self.shards = Shards(
            rows=split.rows,
            files=split.file_of,
            groups=np.repeat(np.arange(len(sizes)), sizes),
            # Validation is mixed too, or limit_val_batches would see one class.
            mixed=split.role in ("train", "val"),
            seed=seed if split.role == "train" else 0,
            window=window,
            expected_draws=self._draw.expected if self._draw else None,
        )
        self._current: tuple[Window, DecodedWindow, Indices] | None = None
        self._ids: tuple[int, list[str]] = (-1, [])
        if len(self):
            self.batch(np.array([0]))  # a faulty expression should fail before training

    def __len__(self) -> int:
        return int(self._decoder.firsts[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_current": None}

    @cached_property
    def fingerprint(self) -> str:
        split = self.split
        files = [file.digest for file in split.files], self.shards.groups.tolist()
        made = repr(self.inputs), repr(split.weights), list(split.config.classes)
        # Observers do not reach the model, so they may change between runs.
        names = [*split.config.input_names, *split.config.label_names]
        return digest([_ORDER_VERSION, files, made, split.identity(names, split.files)])

    @property
    def notes(self) -> list[str]:
        notes = [*self.split.notes, *(self._draw.notes if self._draw else ())]
        # Too costly to count for a run, but free once a report has asked for the lengths.
        lengths, limit = vars(self).get("lengths"), self.padded_length
        if lengths is not None and limit and (cut := int((lengths > limit).sum())):
            notes.append(f"{cut:,} rows have more than {limit} particles, and are cut to that.")
        return notes

    @cached_property
    def lengths(self) -> NDArray[np.int32] | None:
        """The particles of each row, before cutting. Asking reads a column of every file."""
        name = self._first_list[0]
        if name is None:
            return None
        counts = [rows[name].counts.astype(np.int32) for _, rows in self.split.scan([name])]
        return np.concatenate(counts)

    @property
    def padded_length(self) -> int | None:
        return self._first_list[1]

    @cached_property
    def _first_list(self) -> tuple[str | None, int | None]:
        """The first column of lists behind a padded input, and that input's length."""
        for group in self.inputs.values():
            for name in self.split.config.columns([group.variables[0].name]):
                if group.length and self.split.files[0].types[name].startswith("list"):
                    return name, group.length
        return None, None

    def labels(self) -> Mapping[str, int] | None:
        counts = self.split.class_counts
        return {name: counts[name] for name in self.split.config.classes or counts} or None

    def record_id(self, index: int) -> str:
        """Return the row's value in the id column, or else its file and row number."""
        at = int(np.searchsorted(self._decoder.firsts, index, side="right")) - 1
        if self._ids[0] != at:
            self._ids = at, self._read_ids(at)
        return self._ids[1][index - self._decoder.firsts[at]]

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Batch:
        """Read any records. It decodes their row groups, so it is no way to train."""
        wanted, places = np.unique(indices, return_inverse=True)
        firsts = self._decoder.firsts
        if wanted[0] < 0 or wanted[-1] >= len(self):
            raise IndexError(f"There are {len(self)} records.")
        owners = np.searchsorted(firsts, wanted, side="right") - 1
        pieces = [Piece(at, 0, 1, 1) for at in np.unique(owners).tolist()]

        def choose(piece: Piece, rows: Rows, stretch: slice) -> Indices:
            return wanted[owners == piece.row_group] - firsts[piece.row_group]

        with closing(Decoder(self.split)) as decoder:
            return self._decoded(decoder, pieces, choose, len(wanted)).batch(places)

    def jobs(self, share: Share, *, for_workers: bool) -> Iterator[WindowJob]:
        windows = self.shards.windows(
            share.plan, share.placement, epoch=share.epoch, skip=share.skip
        )
        for window in windows:
            left = range(window.skip, len(window.bounds) - 1)
            # Without workers, padding one batch at a time saves memory and stays in the cache.
            for batches in [left] if for_workers else (range(at, at + 1) for at in left):
                yield WindowJob(window, batches, share.with_record_index, for_workers)

    def load(self, job: WindowJob) -> Any:
        """Return batches, which for a worker's job are pending, and valid until its next job."""
        window = job.window
        decoded, order = self._opened(window)
        rows = [order[window.bounds[at] : window.bounds[at + 1]] for at in job.batches]
        batches = PendingBatches(decoded, rows, job.with_record_index)
        if window.is_last and job.batches.stop == len(window.bounds) - 1:
            self.close()
        return batches if job.for_worker else list(batches)

    def indexed(self, batch: Batch, indices: Indices) -> Batch:
        batch[2]["record_index"] = torch.from_numpy(indices.copy())
        return batch

    def close(self) -> None:
        """Let go of open files and decoded rows."""
        self._current = None
        self._decoder.close()

    def _opened(self, window: Window) -> tuple[DecodedWindow, Indices]:
        def choose(piece: Piece, rows: Rows, stretch: slice) -> Indices:
            weights = None
            if self._draw and self.split.weights:
                weights = self.split.weights.of(rows, self._draw.table)[stretch].clip(0, 1)
            return self.shards.rows_of(piece, window.epoch, weights)

        if self._current is None or self._current[0] is not window:
            spent, self._current = self._current[1] if self._current else None, None
            decoded = self._decoded(self._decoder, window.pieces, choose, window.bounds[-1], spent)
            self._current = window, decoded, self.shards.order_within(window)
        return self._current[1:]

    def _decoded(
        self,
        decoder: Decoder,
        pieces: list[Piece],
        choose: Chooser,
        size: int,
        spent: DecodedWindow | None = None,
    ) -> DecodedWindow:
        return DecodedWindow(
            decoder.decode(pieces, choose),
            size=size,
            inputs=self.inputs,
            observers=self.split.observers,
            labelled=self.split.labelled,
            spent=spent,
        )

    def _read_ids(self, row_group: int) -> list[str]:
        split = self.split
        file = split.files[split.file_of[row_group]]
        names = [split.id_column] if split.id_column else []
        with closing(file.open(split.config)) as reader:
            rows = split.read(reader, split.columns(names), [row_group])
        if names:
            return [str(value) for value in columns.to_awkward(rows[names[0]]).tolist()]
        is_unique = sum(Path(path).name == Path(file.path).name for path in self.files) == 1
        name = Path(file.path).name if is_unique else file.path
        return [f"{name}:{number}" for number in rows.numbers.tolist()]
