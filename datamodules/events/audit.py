"""The leak audit of event files."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.events import kernels
from evenfeed.datamodules.events.columns import Jagged, as_lists, is_awkward
from evenfeed.datamodules.events.dataset import EventDataset
from evenfeed.datamodules.events.files import EventFile
from evenfeed.datamodules.events.split import Split
from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap


def shared_files(datasets: Mapping[str, EventDataset]) -> list[Overlap]:
    """Find files that are in two splits, under any path, and copies of files."""
    found = []
    for other, name in combinations_with_replacement(datasets, 2):
        split = datasets[name].split
        pairs = list(_equal_files(split, datasets[other].split))
        same = [pair for pair in pairs if os.path.samefile(*pair)]
        kinds = {"same files": same, "copied files": [pair for pair in pairs if pair not in same]}
        found += [
            Overlap(
                kind=kind,
                split=name,
                other=other,
                count=len(matches),
                total=len(split.files),
                exact=True,
                examples=matches[:MAX_EXAMPLES],
            )
            for kind, matches in kinds.items()
            if matches or name != other
        ]
    return found


def _equal_files(split: Split, other: Split) -> Iterator[tuple[str, str]]:
    candidates: defaultdict[str, list[EventFile]] = defaultdict(list)
    for file in other.files if other is not split else ():
        candidates[file.digest].append(file)
    for file in split.files:
        for candidate in candidates[file.digest]:
            starts, stops = zip(split.row_range(file), other.row_range(candidate), strict=True)
            # Held-out rows share their file with training, and are no leak.
            if max(starts) < min(stops) and _equal_bytes(file.path, candidate.path):
                yield file.path, candidate.path
                break
        if other is split:
            candidates[file.digest].append(file)


def _equal_bytes(first: str, second: str) -> bool:
    return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)


def equal_rows(datasets: Mapping[str, EventDataset]) -> list[Overlap]:
    """Find rows with equal inputs, whatever their file or format. It reads every row."""
    hashes = {name: _row_hashes(data.split) for name, data in datasets.items() if data.inputs}
    found = []
    for other, name in combinations_with_replacement(hashes, 2):
        known, firsts = np.unique(hashes[other], return_index=True)
        places = np.searchsorted(known, hashes[name]).clip(max=len(known) - 1)
        matched = known[places] == hashes[name]
        if name == other:
            matched &= firsts[places] != np.arange(len(places))
        examples = [
            (datasets[name].record_id(row), datasets[other].record_id(int(firsts[places[row]])))
            for row in np.flatnonzero(matched)[:MAX_EXAMPLES].tolist()
        ]
        found.append(
            Overlap(
                kind="equal rows",
                split=name,
                other=other,
                count=int(matched.sum()),
                total=len(matched),
                exact=True,
                examples=examples,
            )
        )
    return found


def _row_hashes(split: Split) -> NDArray[np.uint64]:
    names = split.config.columns(split.config.input_names)
    parts = []
    for _, rows in split.scan(names):
        hashes = np.zeros(len(rows), np.uint64)
        for name in names:
            lists = _flat(rows[name])
            kernels.mix_rows(lists.values.astype(np.float32).view(np.uint32), lists.offsets, hashes)
        parts.append(hashes)
    return np.concatenate(parts)


def _flat(column: Any) -> Jagged:
    if is_awkward(column) or getattr(column, "dtype", np.dtype(int)).kind not in "biuf":
        texts = [str(row).encode() for row in column.tolist()]
        counts = np.array([len(text) for text in texts])
        return Jagged.of_counts(np.frombuffer(b"".join(texts), np.uint8), counts)
    return as_lists(column)
