"""Orders and windows for rows that are read in place, a row group at a time.

Files are dealt to a few *lanes*, each of which reads one file after another. An epoch interleaves
the lanes in proportion to their rows, so any stretch of it mixes them all. A rank takes one
stretch, and cuts it into *windows* that are decoded and shuffled on their own. Nothing here takes
memory for each row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenfeed.samplers.dealing import Placement
from evenfeed.samplers.plan import Indices, Plan
from evenfeed.samplers.randomness import new_stream, shuffle, uniform

_LANES = 16
# A window's edge cuts one row group, which is decoded twice: many to a window make that cheap.
_MIN_PIECES = 12
_WINDOW_RANGE = (16_384, 131_072)
_LANE_ORDER, _GROUP_DRAW, _ROW_DRAW, _ROW_ORDER, _WINDOW_ORDER = range(11, 16)


class Piece(NamedTuple):
    """Slots ``start`` to ``stop`` of the ``size`` that a row group has in this epoch."""

    row_group: int
    start: int
    stop: int
    size: int


class Window(NamedTuple):
    epoch: int
    #: The slots of the epoch that precede it, over all ranks.
    position: int
    #: In the order of the row groups, each of which occurs once.
    pieces: list[Piece]
    #: Batch ``b`` holds the window's slots ``bounds[b]`` to ``bounds[b + 1]``.
    bounds: list[int]
    #: Batches of it that are done already.
    skip: int
    is_last: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Shards:
    """Row groups, listed file by file and with the files of a group together."""

    rows: Indices
    files: Indices
    #: The group of each file.
    groups: Indices
    mixed: bool
    seed: int = 0
    window: int | None = None
    #: How many draws each row group is expected to get, if rows are drawn by weight.
    expected_draws: NDArray[np.float64] | None = None

    @cached_property
    def num_slots(self) -> int:
        return round(float(self._expected.sum()))

    @cached_property
    def window_slots(self) -> int:
        wanted = self._pieces_per_window * np.ceil(self._expected.max(initial=0))
        return self.window or int(np.clip(wanted, *_WINDOW_RANGE))

    def windows(
        self, plan: Plan, placement: Placement, *, epoch: int = 0, skip: int = 0
    ) -> Iterator[Window]:
        """Yield what one rank has left of a dealt plan, of which only the batch sizes matter."""
        rank, world_size = placement
        sizes = plan.sizes
        origin = sum(int(sizes[earlier::world_size].sum()) for earlier in range(rank))
        bounds = origin + np.concatenate([[0], np.cumsum(sizes[rank::world_size])])
        steps = len(bounds) - 1
        if not steps:
            return
        # Equal windows, as a short last one would mix badly.
        count = -(-steps // max(self.window_slots // int(sizes.max()), 1))
        slots = self._slots(epoch)
        order = self._interleaved(slots, epoch) if self.mixed else _whole(slots)
        stops = np.cumsum(order[:, 2] - order[:, 1])
        for first, last in pairwise(number * steps // count for number in range(count + 1)):
            if last > skip:
                start, stop = int(bounds[first]), int(bounds[last])
                yield Window(
                    epoch=epoch,
                    position=start,
                    pieces=_stretch(order, stops, start, stop, slots),
                    bounds=(bounds[first : last + 1] - start).tolist(),
                    skip=max(skip - first, 0),
                    is_last=last == steps,
                )

    def rows_of(self, piece: Piece, epoch: int, weights: NDArray[np.floating] | None) -> Indices:
        """Return the rows of its row group that a piece stands for."""
        rows = np.arange(piece.size)
        if weights is not None:
            stream = new_stream(self.seed, epoch, piece.row_group, _ROW_DRAW)
            rows = np.arange(len(weights))
            # In file order, neighbours would be drawn together in every epoch.
            shuffle(stream, rows)
            rows = np.repeat(rows, _apportion(weights[rows], piece.size, uniform(stream)))
        if self.mixed and piece.stop - piece.start < piece.size:
            shuffle(new_stream(self.seed, epoch, piece.row_group, _ROW_ORDER), rows)
        return np.sort(rows[piece.start : piece.stop])

    def order_within(self, window: Window) -> Indices:
        order = np.arange(window.bounds[-1])
        if self.mixed:
            shuffle(new_stream(self.seed, window.epoch, window.position, _WINDOW_ORDER), order)
        return order

    @property
    def _expected(self) -> NDArray[np.number]:
        return self.rows if self.expected_draws is None else self.expected_draws

    @property
    def _pieces_per_window(self) -> int:
        return max(len(self._lanes), _MIN_PIECES)

    @cached_property
    def _lanes(self) -> list[Indices]:
        """Runs of neighbouring files. Names of one class sort together, so lanes keep to one."""
        rows = np.bincount(self.files, self._expected, len(self.groups))
        filled = np.flatnonzero(rows)
        if len(filled) <= _LANES:
            return list(filled[:, None])
        lanes: list[Indices] = []
        for group in np.unique(self.groups[filled]):
            files = filled[self.groups[filled] == group]
            count = max(round(_LANES * rows[files].sum() / rows.sum()), 1)
            lanes += np.array_split(files, min(count, len(files)))
        return lanes

    def _slots(self, epoch: int) -> Indices:
        if self.expected_draws is None:
            return self.rows
        phase = uniform(new_stream(self.seed, epoch, 0, _GROUP_DRAW))
        return _apportion(self.expected_draws, self.num_slots, phase)

    def _interleaved(self, slots: Indices, epoch: int) -> Indices:
        """Return the epoch's order, as rows of (row group, start, stop)."""
        firsts = np.searchsorted(self.files, np.arange(len(self.groups) + 1))
        shares = np.bincount(self.groups[self.files], slots, len(self.groups)) / self.num_slots
        pieces, times = [], []
        for number, lane in enumerate(self._lanes):
            stream = new_stream(self.seed, epoch, number, _LANE_ORDER)
            files = lane.copy()
            shuffle(stream, files)
            by_file = [np.arange(firsts[file], firsts[file + 1]) for file in files]
            for row_groups in by_file:
                shuffle(stream, row_groups)
            # Small enough for every window to hold every group, however rare.
            share = min(shares[self.groups[lane[0]]], 1 / self._pieces_per_window)
            cut = _cut(np.concatenate(by_file), slots, max(round(self.window_slots * share), 1))
            sizes = cut[:, 2] - cut[:, 1]
            pieces.append(cut)
            times.append((np.cumsum(sizes) - uniform(stream) * sizes) / max(sizes.sum(), 1))
        return np.concatenate(pieces)[np.argsort(np.concatenate(times), kind="stable")]


def _apportion(weights: NDArray[np.floating], total: int, phase: float) -> Indices:
    """Systematic sampling: counts that add up to ``total``, each within 1 of its share."""
    reached = np.cumsum(weights, dtype=np.float64)
    counts = np.minimum(np.floor(reached / reached[-1] * total + phase), total)
    return np.diff(counts.astype(np.int64), prepend=0)


def _whole(slots: Indices) -> Indices:
    filled = np.flatnonzero(slots)
    return np.stack([filled, np.zeros_like(filled), slots[filled]], axis=1)


def _cut(row_groups: Indices, slots: Indices, limit: int) -> Indices:
    """Cut each row group into equal pieces of at most ``limit`` slots."""
    counts = -(-slots[row_groups] // limit)
    owners, parts = np.repeat(row_groups, counts), np.repeat(counts, counts)
    part = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    sizes = slots[owners]
    return np.stack([owners, part * sizes // parts, (part + 1) * sizes // parts], axis=1)


def _stretch(order: Indices, stops: Indices, start: int, stop: int, slots: Indices) -> list[Piece]:
    """Return slots ``start`` to ``stop`` of an order, whose pieces end at ``stops``."""
    first, last = np.searchsorted(stops, [start, stop - 1], side="right")
    touched = order[first : last + 1].copy()
    touched[0, 1] = order[first, 2] - (stops[first] - start)
    touched[-1, 2] -= stops[last] - stop
    merged: dict[int, Piece] = {}
    for row_group, low, high in touched.tolist():
        # A row group's pieces follow each other in its lane, so they join up.
        joined = merged[row_group].start if row_group in merged else low
        merged[row_group] = Piece(row_group, joined, high, int(slots[row_group]))
    return sorted(merged.values())
