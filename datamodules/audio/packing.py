"""Packs a split into two stores, so that editing captions does not encode the clips again."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray
from tqdm import tqdm

from evenfeed.datamodules.audio.features import Features, Featurizer, blaming
from evenfeed.datamodules.audio.listing import Entry
from evenfeed.datamodules.audio.vocabulary import CaptionVocabulary
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.store import Store, StoreWriter, cached_store
from evenfeed.errors import DataError

#: BART's decoder has this many positions.
MAX_CAPTION_TOKENS = 1024

_VERSION = 2
_CLIPS_PER_CHUNK = 256


class Shape(NamedTuple):
    """What all clips of a run must agree on. None leaves it to the first clip."""

    num_rvq: int | None = None
    vector_width: int | None = None


class PackedSplit(NamedTuple):
    #: For each distinct clip: "codes", "vector", "content" and "ends_early".
    clips: Store
    #: For each record: "id", "clip", "captions" and, in training, "tokens".
    records: Store
    #: For each clip, a hash of its real path. It is kept apart, as fingerprints ignore paths.
    path_hashes: NDArray[np.uint64]


class _Record(NamedTuple):
    entry: Entry
    clip: int
    captions: list[str]


def pack_split(
    entries: Sequence[Entry],
    featurizer: Featurizer,
    *,
    shape: Shape,
    vocabulary: CaptionVocabulary | None,
    cache_dir: PathLike | None,
) -> PackedSplit:
    """With a vocabulary, each caption is a record. Without, a clip's captions are one record."""
    numbers: dict[tuple[Path, ...], int] = {}
    first_entries: dict[tuple[Path, ...], Entry] = {}
    records: list[_Record] = []
    for entry in entries:
        with blaming(entry):
            files = featurizer.locate(entry)
        is_repeat = files in numbers
        clip = numbers.setdefault(files, len(numbers))
        first_entries.setdefault(files, entry)
        if vocabulary:
            records += [_Record(entry, clip, [caption]) for caption in entry.captions]
        elif is_repeat and entry.captions:
            records[clip].captions.extend(entry.captions)
        else:
            records.append(_Record(entry, clip, list(entry.captions)))
    clips = cached_store(
        "audio-clips",
        sources=[*featurizer.model_files, *(file for files in numbers for file in files)],
        options={"version": _VERSION, "featurizer": featurizer.cache_key, "shape": shape},
        pack=lambda writer: _pack_clips(writer, first_entries, featurizer, shape),
        cache_dir=cache_dir,
    )
    captions = cached_store(
        "audio-captions",
        sources=[],
        options={
            "version": _VERSION,
            "records": [(entry.id, clip, captions) for entry, clip, captions in records],
            "vocabulary": vocabulary.definition if vocabulary else None,
        },
        pack=lambda writer: _pack_records(writer, records, vocabulary),
        cache_dir=cache_dir,
    )
    hashes = [xxhash.xxh3_64_intdigest(os.fsencode(files[0])) for files in numbers]
    return PackedSplit(clips, captions, np.array(hashes, np.uint64))


def _pack_clips(
    writer: StoreWriter,
    clips: Mapping[tuple[Path, ...], Entry],
    featurizer: Featurizer,
    shape: Shape,
) -> None:
    chunk: list[Features] = []
    progress = tqdm(clips.items(), "Packing clips", disable=None, delay=2, leave=False)
    for number, (files, entry) in enumerate(progress, 1):
        with blaming(entry):
            chunk.append(featurizer.features(files))
            shape = _agreed_shape(chunk[-1], shape, files)
        if len(chunk) == _CLIPS_PER_CHUNK or number == len(clips):
            writer.add_arrays("codes", [clip.codes.astype(np.uint16) for clip in chunk])
            writer.add("vector", np.array([clip.vector for clip in chunk], np.float32))
            writer.add("content", np.array([clip.content for clip in chunk], np.uint64))
            writer.add("ends_early", np.array([clip.ends_early for clip in chunk]))
            chunk = []


def _agreed_shape(clip: Features, expected: Shape, files: Sequence[Path]) -> Shape:
    found = Shape(clip.codes.shape[1], len(clip.vector))
    if expected.num_rvq not in (None, found.num_rvq):
        raise DataError(
            f"{files[0]} has {found.num_rvq} codebooks, but num_rvq is {expected.num_rvq} in this "
            "run. Encode all clips alike, as (frames, codebooks), and check data.num_rvq."
        )
    if expected.vector_width not in (None, found.vector_width):
        raise DataError(
            f"{files[-1]} gives a clip vector of {found.vector_width} values, but those of this "
            f"run have {expected.vector_width}. Use one CLAP model for all clips."
        )
    return found


def _pack_records(
    writer: StoreWriter, records: Sequence[_Record], vocabulary: CaptionVocabulary | None
) -> None:
    # A file's name need not be valid UTF-8.
    writer.add_text("id", [r.entry.id.encode(errors="backslashreplace").decode() for r in records])
    writer.add("clip", np.array([record.clip for record in records], np.int64))
    writer.add_text("captions", [json.dumps(record.captions) for record in records])
    if vocabulary:
        writer.add_arrays("tokens", [_tokens(record, vocabulary) for record in records])


def _tokens(record: _Record, vocabulary: CaptionVocabulary) -> NDArray[np.int32]:
    tokens = np.array(vocabulary.encode(record.captions[0]), np.int32)
    if len(tokens) > MAX_CAPTION_TOKENS:
        raise DataError(
            record.entry.located(
                f"the caption of {record.entry.path} has {len(tokens):,} tokens; the limit is "
                f"{MAX_CAPTION_TOKENS:,}. Shorten it, or look for a quote that is not closed."
            )
        )
    return tokens
