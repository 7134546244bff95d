"""The leak audit of protein splits."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap, shared_keys
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.similarity import near_matches
from evenfeed.samplers.plan import Indices

_EQUAL = "equal sequences"
_NEAR = "near-equal sequences (90% identical or more, but not equal)"
_CHUNK_RECORDS = 1 << 20


def audit(splits: Mapping[str, ProteinDataset], *, thorough: bool) -> list[Overlap]:
    """Compare each split with the earlier ones and, if ``thorough``, with itself."""

    def finding(kind: str, split: str, other: str, counterparts: Indices) -> Overlap:
        matched = np.flatnonzero(counterparts >= 0)
        examples = [
            (splits[split].record_id(index), splits[other].record_id(int(counterparts[index])))
            for index in matched[:MAX_EXAMPLES].tolist()
        ]
        return Overlap(
            kind=kind,
            split=split,
            other=other,
            count=len(matched),
            total=len(counterparts),
            exact=kind == _EQUAL,
            examples=examples,
        )

    found = []
    for other, split in combinations(splits, 2):
        equal = _equal_matches(splits[split], splits[other])
        found.append(finding(_EQUAL, split, other, equal))
        if thorough:
            near = _near_matches(splits[split], splits[other], np.flatnonzero(equal < 0))
            found.append(finding(_NEAR, split, other, near))
    if thorough:
        found += [finding(_EQUAL, name, name, _repeats(split)) for name, split in splits.items()]
        found += _shared_parents(splits)
    return found


def _hashes(dataset: ProteinDataset, part: slice = slice(None)) -> NDArray[np.uint64]:
    return dataset.store["hash"][part if dataset.rows is None else dataset.rows[part]]


def _equal_matches(dataset: ProteinDataset, other: ProteinDataset) -> Indices:
    """Return for each record the first equal one of ``other``, or -1.

    ``other``, which is the training set where it matters, is only streamed past a filter.
    """
    distinct, inverse = np.unique(_hashes(dataset), return_inverse=True)
    bits = min(len(distinct).bit_length() + 4, 26)
    shift = np.uint64(64 - bits)
    may_occur = np.zeros(1 << bits, bool)
    may_occur[distinct >> shift] = True
    first = np.full(len(distinct), len(other), np.int64)
    for start in range(0, len(other), _CHUNK_RECORDS):
        hashes = _hashes(other, slice(start, start + _CHUNK_RECORDS))
        passed = np.flatnonzero(may_occur[(hashes >> shift).view(np.int64)])
        slots = np.searchsorted(distinct, hashes[passed]).clip(max=len(distinct) - 1)
        is_equal = distinct[slots] == hashes[passed]
        np.minimum.at(first, slots[is_equal], start + passed[is_equal])
    return np.where(first < len(other), first, -1)[inverse]


def _near_matches(dataset: ProteinDataset, other: ProteinDataset, indices: Indices) -> Indices:
    found = np.full(len(dataset), -1, np.int64)
    other_rows = other.store_rows(np.arange(len(other)))
    found[indices] = near_matches(
        dataset.store, dataset.store_rows(indices), other.store, other_rows
    )
    return found


def _repeats(dataset: ProteinDataset) -> Indices:
    """Return for each record the earlier one that it repeats, or -1."""
    _, first, inverse = np.unique(_hashes(dataset), return_index=True, return_inverse=True)
    return np.where(first[inverse] < np.arange(len(dataset)), first[inverse], -1)


def _shared_parents(splits: Mapping[str, ProteinDataset]) -> list[Overlap]:
    keyed = {
        name: [
            (dataset.record_id(index), list(filter(None, [dataset.store.text("parent", row)])))
            for index, row in enumerate(dataset.store_rows(np.arange(len(dataset))))
        ]
        for name, dataset in splits.items()
        if dataset.store.facts["has_parents"]
    }
    return shared_keys("parents", keyed, exact=False)
