"""Packs protein files into a store with the columns ``residues`` and ``id``, and the target's."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from evenfeed.datamodules.proteins.residues import RecordError, as_text, clean_sequence
from evenfeed.datamodules.proteins.sources import ReadOptions, read_records
from evenfeed.datamodules.proteins.target import Target
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.datamodules.storage.store import Store, StoreWriter, cached_store
from evenfeed.errors import DataError

_CHUNK_RECORDS = 4096


def protein_store(
    files: Sequence[Path], target: Target, options: ReadOptions, cache_dir: PathLike | None
) -> Store:
    def pack(writer: StoreWriter) -> None:
        letter_counts = np.zeros(256, np.int64)
        records = (record for path in files for record in _parse(path, target, options))
        name = f"Packing {files[0].name}"
        with tqdm(desc=name, unit=" records", delay=0.5, leave=False, disable=None) as progress:
            while chunk := list(islice(records, _CHUNK_RECORDS)):
                ids, sequences, labels = zip(*chunk, strict=True)
                residues = np.frombuffer(b"".join(sequences), np.uint8)
                letter_counts += np.bincount(residues, minlength=256)
                writer.add_ragged("residues", residues, list(map(len, sequences)))
                writer.add_text("id", ids)
                target.write(writer, list(labels))
                progress.update(len(chunk))
        writer.facts["letters"] = {chr(at): int(n) for at, n in enumerate(letter_counts) if n}

    key = {"target": repr(target), **asdict(options)}
    return cached_store("proteins", sources=files, options=key, pack=pack, cache_dir=cache_dir)


def _parse(path: Path, target: Target, options: ReadOptions) -> Iterator[tuple[str, bytes, Any]]:
    place = None
    for place, record in read_records(path, options, label_fields=target.label_fields):
        name = str(as_text(record["id"]))
        try:
            if "primary" not in record:
                raise RecordError(f"it has no 'primary', only {list(record)}. Add the sequence")
            residues = clean_sequence(record["primary"])
            yield name, residues, target.parse(record, len(residues))
        except RecordError as error:
            raise DataError(f"{path}, {place} (id {name!r}): {error}.") from None
    if place is None:
        raise DataError(f"{path} holds no records. Check the path and the file's format.")
