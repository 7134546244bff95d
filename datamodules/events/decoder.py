"""Turns pieces of row groups into rows, keeping open what the next window will need."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from evenfeed.datamodules.events.formats import Reader
from evenfeed.datamodules.events.rows import Rows
from evenfeed.datamodules.events.split import Split
from evenfeed.errors import DataError
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.shards import Piece

#: Given a piece, the decoded rows and its row group's stretch of them, picks rows of that stretch.
Chooser = Callable[[Piece, Rows, slice], Indices]

_MAX_OPEN_FILES = 64


class Decoder:
    """Belongs to one process: a copy, forked or pickled, starts with nothing open."""

    def __init__(self, split: Split) -> None:
        self.split = split
        #: The record index of each row group's first row, and lastly the number of records.
        self.firsts: Indices = np.concatenate([[0], np.cumsum(split.rows)])
        self._columns = split.columns(split.names)
        self._process = os.getpid()
        self._readers: dict[int, Reader] = {}
        self._unfinished: dict[int, Rows] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self.split,)

    def decode(self, pieces: Sequence[Piece], choose: Chooser) -> Iterator[tuple[Rows, Indices]]:
        """Yield the chosen rows with their record indices, in the order of the pieces.

        A thread reads the next rows while the caller computes with these.
        """
        parts = self._parts(pieces, choose)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, parts, None)
            while part := ahead.result():
                ahead = reader.submit(next, parts, None)
                yield part

    def _parts(self, pieces: Sequence[Piece], choose: Chooser) -> Iterator[tuple[Rows, Indices]]:
        if self._process != os.getpid():
            self._process, self._readers, self._unfinished = os.getpid(), {}, {}
        by_row_group = {piece.row_group: piece for piece in pieces}
        kept = {at: rows for at, rows in self._unfinished.items() if at in by_row_group}
        self._unfinished = {}
        self._close_all_but({int(self.split.file_of[at]) for at in by_row_group})
        for run in self._runs(pieces):
            rows = kept.pop(run[0]) if len(run) == 1 and run[0] in kept else self._read(run)
            if by_row_group[run[0]].stop < by_row_group[run[0]].size:
                self._unfinished[run[0]] = rows
            picks, records, start = [], [], 0
            for at in run:
                stop = start + int(self.split.rows[at])
                chosen = choose(by_row_group[at], rows, slice(start, stop))
                picks.append(start + chosen)
                records.append(self.firsts[at] + chosen)
                start = stop
            yield rows.take(np.concatenate(picks)), np.concatenate(records)

    def close(self) -> None:
        if self._process == os.getpid():
            self._close_all_but(set())
        self._unfinished = {}

    def _runs(self, pieces: Sequence[Piece]) -> Iterator[list[int]]:
        """A row group that is cut is decoded alone, so that it can be kept."""
        whole: list[int] = []
        for piece in pieces:
            if piece.stop - piece.start == piece.size:
                whole.append(piece.row_group)
            else:
                yield from self.split.runs(whole)
                yield [piece.row_group]
                whole = []
        yield from self.split.runs(whole)

    def _read(self, run: list[int]) -> Rows:
        number = int(self.split.file_of[run[0]])
        if number not in self._readers:
            if len(self._readers) >= _MAX_OPEN_FILES:
                self._close_all_but(set())
            self._readers[number] = self.split.files[number].open(self.split.config)
        rows = self.split.read(self._readers[number], self._columns, run)
        if len(rows) != self.split.rows[run].sum():
            raise DataError(
                f"{rows.path}: other rows pass the selection than when they were counted. Leave "
                "files as they are during a run, and select each row by its own values only."
            )
        return rows

    def _close_all_but(self, files: set[int]) -> None:
        for number in self._readers.keys() - files:
            self._readers.pop(number).close()
