"""The leak audit: clips that splits share by path, by content, or nearly so."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.audio.dataset import AudioCaptionDataset
from evenfeed.datamodules.overlap import MAX_EXAMPLES, Overlap, shared_keys

#: Near-equal vectors are this much closer than two clips of the earlier split typically are.
_NEAR = 0.1
_CLIPS_PER_CHUNK = 256
_EQUAL = "equal clips"


class _Clips(NamedTuple):
    """A split's distinct files: a clip with five captions counts once."""

    names: list[str]
    paths: list[int]
    contents: list[int]
    frames: NDArray[np.int32]
    vectors: NDArray[np.float32]

    @classmethod
    def of(cls, dataset: AudioCaptionDataset) -> "_Clips":
        store, records, path_hashes = dataset.packed
        first_records = np.unique(records["clip"], return_index=True)[1]
        names = [dataset.record_id(index) for index in first_records.tolist()]
        contents = store["content"].tolist()
        return cls(names, path_hashes.tolist(), contents, store.lengths("codes"), store["vector"])

    def keyed(self, keys: list[int]) -> list[tuple[str, list[int]]]:
        return [(name, [key]) for name, key in zip(self.names, keys, strict=True)]


def audit(datasets: Mapping[str, AudioCaptionDataset], *, thorough: bool) -> list[Overlap]:
    splits = {name: _Clips.of(dataset) for name, dataset in datasets.items()}
    by_path = {name: clips.keyed(clips.paths) for name, clips in splits.items()}
    by_content = {name: clips.keyed(clips.contents) for name, clips in splits.items()}
    found = shared_keys("shared files", by_path, exact=True)
    found += shared_keys(_EQUAL, by_content, exact=True)
    if thorough:
        for name, clips in splits.items():
            found.append(_overlap(_EQUAL, name, name, _repeats(clips), clips))
        for (other, earlier), (name, later) in combinations(splits.items(), 2):
            found.append(_overlap("near-equal clips", name, other, _near(later, earlier), later))
    return found


def _overlap(
    kind: str, split: str, other: str, pairs: list[tuple[str, str]], clips: _Clips
) -> Overlap:
    return Overlap(
        kind=kind,
        split=split,
        other=other,
        count=len(pairs),
        total=len(clips.names),
        exact=kind == _EQUAL,
        examples=pairs[:MAX_EXAMPLES],
    )


def _repeats(clips: _Clips) -> list[tuple[str, str]]:
    firsts: dict[int, int] = {}
    owners = [firsts.setdefault(content, at) for at, content in enumerate(clips.contents)]
    return [(clips.names[at], clips.names[owner]) for at, owner in enumerate(owners) if owner != at]


def _near(later: _Clips, earlier: _Clips) -> list[tuple[str, str]]:
    """Find clips that are not equal, but as long and with nearly the same vector."""
    centre = earlier.vectors.mean(0)
    known = earlier.vectors - centre
    norms = (known**2).sum(1)
    limit = _NEAR**2 * 2 * norms.mean()
    contents = set(earlier.contents)
    unequal = np.flatnonzero([content not in contents for content in later.contents])
    pairs = []
    for start in range(0, len(unequal), _CLIPS_PER_CHUNK):
        chunk = unequal[start : start + _CLIPS_PER_CHUNK]
        vectors = later.vectors[chunk] - centre
        distances = (vectors**2).sum(1)[:, None] + norms - 2 * vectors @ known.T
        distances[np.abs(later.frames[chunk, None] - earlier.frames) > 1] = np.inf
        pairs += [
            (later.names[at], earlier.names[row.argmin()])
            for at, row in zip(chunk, distances, strict=True)
            if row.min() < limit
        ]
    return pairs
