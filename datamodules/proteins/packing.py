"""Packs protein files into a store.

Beside the target's, its columns are ``residues``, their ``hash``, ``id``, ``parent``, ``split``
(a code into the fact ``split_names``) and ``num_mutations`` (-1 where unknown).
"""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm
from xxhash import xxh3_64_intdigest

from evenfeed.datamodules.proteins.classes import Labelled
from evenfeed.datamodules.proteins.reading import Reading, ReadOptions
from evenfeed.datamodules.proteins.residues import (
    MissingLabelError,
    RecordError,
    clean_sequence,
    field_text,
)
from evenfeed.datamodules.proteins.sources import records_of
from evenfeed.datamodules.proteins.target import Target
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.store import Store, StoreWriter, cached_store
from evenfeed.errors import DataError

_LAYOUT_VERSION = 2
_CHUNK_RECORDS = 4096
_MAX_SPLIT_NAMES = 100
_NUCLEOTIDES = b"ACGTUN"
# One protein in ten billion has twenty residues in a row from those six.
_SURELY_DNA = 20


class _Entry(NamedTuple):
    name: str
    residues: bytes
    label: Any
    parent: Any
    split: Any
    num_mutations: Any


def protein_store(
    files: Sequence[Path], target: Target, options: ReadOptions, cache_dir: PathLike | None
) -> Store:
    def pack(writer: StoreWriter) -> None:
        name = f"Packing {files[0].name}"
        with tqdm(desc=name, unit=" records", delay=0.5, leave=False, disable=None) as progress:
            packer = _Packer(writer, target, progress)
            for path in files:
                packer.add_file(
                    Reading(
                        path=path,
                        options=options,
                        label_fields=target.label_fields,
                        label_is_number=isinstance(target, Labelled) and not target.has_classes,
                    )
                )

    key = {"layout": _LAYOUT_VERSION, "target": repr(target), **asdict(options)}
    sources = [*files, *options.label_file, *options.mask_file]
    return cached_store("proteins", sources=sources, options=key, pack=pack, cache_dir=cache_dir)


def _count(value: Any) -> int:
    try:
        return -1 if value is None else min(max(int(float(value)), -1), 2**15 - 1)
    except (TypeError, ValueError, OverflowError):
        return -1


class _Packer:
    def __init__(self, writer: StoreWriter, target: Target, progress: Any) -> None:
        self._writer, self._target, self._progress = writer, target, progress
        self._letter_counts = np.zeros(256, np.int64)
        self._num_read = 0
        #: "losses" are those of the "notes" that tell of records left out.
        writer.facts |= {"notes": [], "losses": [], "split_names": {"": 0}, "has_parents": False}

    def add_file(self, reading: Reading) -> None:
        findings, facts, target = reading.findings, self._writer.facts, self._target
        before, ids = self._letter_counts.copy(), _RepeatedIds()
        entries = self._entries(reading)
        try:
            while chunk := list(islice(entries, _CHUNK_RECORDS)):
                if not ids and isinstance(target, Labelled):
                    findings.remarks += target.review([entry.label for entry in chunk])
                self._write(chunk)
                ids.add([entry.name for entry in chunk])
        except RecordError as error:
            raise DataError(f"{reading.path}: {error}.") from None
        if not ids:
            raise _empty(reading)
        if not reading.is_alignment:
            findings.remarks += ids.remarks()
        findings.remarks += _letter_remarks(self._letter_counts - before, findings.sentences())
        facts["notes"] += [f"{reading.path.name}: {note}" for note in findings.sentences()]
        facts["losses"] += [f"{reading.path}: {findings.sentence(why)}" for why in findings.losses]
        facts["letters"] = {chr(at): int(n) for at, n in enumerate(self._letter_counts) if n}

    def _entries(self, reading: Reading) -> Iterator[_Entry]:
        parse, findings = self._target.parse, reading.findings
        for place, record in records_of(reading):
            get = record.get
            name = field_text(get("id")) or str(self._num_read)
            self._num_read += 1
            try:
                residues = clean_sequence(get("primary"))
                label = parse(record, len(residues))
            except MissingLabelError:
                findings.leave_out("have no label", name)
                continue
            except RecordError as error:
                raise DataError(f"{reading.path}, {place} (id {name[:60]!r}): {error}.") from None
            may_be_dna = len(residues) >= _SURELY_DNA and not residues.strip(_NUCLEOTIDES)
            if may_be_dna and len(set(residues)) > 2:
                findings.count("look like DNA or RNA but were read as protein", name)
            yield _Entry(name, residues, label, get("parent"), get("split"), get("num_mutations"))

    def _write(self, chunk: list[_Entry]) -> None:
        writer, codes = self._writer, self._writer.facts["split_names"]
        ids, sequences, labels, parents, splits, mutations = zip(*chunk, strict=True)
        residues = np.frombuffer(b"".join(sequences), np.uint8)
        self._letter_counts += np.bincount(residues, minlength=256)
        writer.add_ragged("residues", residues, list(map(len, sequences)))
        writer.add("hash", np.fromiter(map(xxh3_64_intdigest, sequences), np.uint64))
        writer.add_text("id", ids)
        writer.add_text("parent", parents := tuple(map(field_text, parents)))
        writer.facts["has_parents"] |= any(parents)
        for split in dict.fromkeys(splits := tuple(map(field_text, splits))):
            if len(codes) < _MAX_SPLIT_NAMES:
                codes.setdefault(split, len(codes))
        writer.add("split", np.array([codes.get(split, 0) for split in splits], np.uint8))
        writer.add("num_mutations", np.fromiter(map(_count, mutations), np.int16))
        self._target.write(writer, list(labels))
        self._progress.update(len(chunk))


class _RepeatedIds:
    """Keeps eight bytes for each id, and names a repeat that falls within one chunk."""

    def __init__(self) -> None:
        self._hashes = array("q")
        self._example = ""

    def __len__(self) -> int:
        return len(self._hashes)

    def add(self, names: list[str]) -> None:
        if not self._example and len(set(names)) < len(names):
            first: dict[str, int] = {}
            for number, name in enumerate(names, len(self) + 1):
                if first.setdefault(name, number) != number:
                    self._example = f", such as {name[:60]!r} (records {first[name]} and {number})"
                    break
        self._hashes.extend(map(hash, names))

    def remarks(self) -> list[str]:
        hashes = np.frombuffer(self._hashes, np.int64)
        hashes.sort()
        repeats = np.count_nonzero(hashes[1:] == hashes[:-1])
        return [f"{repeats:,} record(s) repeat an id and were kept{self._example}."] * bool(repeats)


def _letter_remarks(counts: Any, said: list[str]) -> list[str]:
    remarks = []
    nucleotides = counts[list(_NUCLEOTIDES)]
    is_all_dna = nucleotides.sum() == counts.sum() >= _SURELY_DNA and (nucleotides > 0).sum() > 2
    if is_all_dna and not any("DNA" in sentence for sentence in said):
        remarks.append("Its sequences look like DNA or RNA but were read as protein.")
    if counts[ord("-")] or counts[ord(".")]:
        remarks.append("It holds gaps. They are removed from an alignment named .afa or .a2m.")
    return remarks


def _empty(reading: Reading) -> DataError:
    found = " ".join(reading.findings.sentences())
    if any("no label" in why for why in reading.findings.losses):
        return DataError(
            f"{reading.path}: no record has a label ({reading.label_fields[0]!r}). Set "
            "data.label_column; for FASTA, write TARGET= in the headers or set data.label_file or "
            "data.header_pattern. Unlabelled input goes in data.predict."
        )
    remedy = found or "Check the path and the file's format."
    return DataError(f"{reading.path} holds no records. {remedy}")
