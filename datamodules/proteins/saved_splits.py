"""A split as a run's ``split.csv``, which is also an input, and as a checkpoint keeps it."""

import base64
import csv
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from evenfeed.datamodules.proteins.residues import RecordError, clean_sequence
from evenfeed.datamodules.proteins.splits import LEFT_OUT, Split
from evenfeed.datamodules.proteins.table_records import (
    ID_COLUMNS,
    MUTATION_COLUMNS,
    SEQUENCE_COLUMNS,
    SPLIT_COLUMNS,
)
from evenfeed.datamodules.storage.spreadsheet import as_cell
from evenfeed.datamodules.storage.store import Store
from evenfeed.datamodules.storage.tables import Table
from evenfeed.errors import DataError

FORMAT_VERSION = 1


def _hash_text(value: int) -> str:
    """The letter keeps spreadsheets from taking it for a number."""
    return f"h{value:016x}"


def write_split(split: Split, store: Store, path: Path) -> None:
    parts = [*split.parts, ""]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("id", "split", "sequence_hash", "format_version"))
        writer.writerows(
            (as_cell(store.text("id", row)), parts[code], _hash_text(value), FORMAT_VERSION)
            for row, (code, value) in enumerate(zip(split.codes, store["hash"], strict=True))
        )


def _key_column(table: Table) -> tuple[int, Callable[[str], str] | None]:
    """Return the column that identifies records and, unless it holds ids, its way to a hash."""
    if (column := table.find(["sequence_hash"])) is not None:
        return column, str.lower
    if (column := table.find(SEQUENCE_COLUMNS)) is not None:
        return column, lambda text: _hash_text(xxhash.xxh3_64_intdigest(clean_sequence(text)))
    names = (*ID_COLUMNS, *MUTATION_COLUMNS)
    return table.require(names, remedy="Add a column of ids or of sequences."), None


def read_split(path: Path, store: Store) -> Split:
    """Match by sequence where the file allows it, so that the data may have been reordered."""
    table = Table(path, expected=(*SPLIT_COLUMNS, *ID_COLUMNS))
    part = table.require(SPLIT_COLUMNS, remedy="Add a column of train, valid and test.")
    version, name = table.find(["format_version"]), table.find(ID_COLUMNS)
    key, to_hash = _key_column(table)
    split = Split(how=f"as {path.name} says", codes=np.full(len(store["hash"]), LEFT_OUT, np.int8))
    listed: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    for number, cells in table:
        place = f"{path}, {table.unit} {number}"
        if version is not None and cells[version] not in ("", str(FORMAT_VERSION)):
            raise DataError(
                f"{place} has format version {cells[version]}, but this release reads version "
                f"{FORMAT_VERSION}. Upgrade evenfeed."
            )
        try:
            entries = listed[to_hash(cells[key]) if to_hash else cells[key]]
        except RecordError as error:
            raise DataError(f"{place}: {error}.") from None
        entries.append(("" if name is None else cells[name], split.code(cells[part], place)))
    disputed = {key for key, entries in listed.items() if len({code for _, code in entries}) > 1}
    for row, value in enumerate(store["hash"]):
        record_id = store.text("id", row)
        record_key = _hash_text(value) if to_hash else record_id
        if not (entries := listed.get(record_key, [])):
            continue
        if record_key in disputed:  # an official split may have one sequence on both sides
            same_id = (at for at, entry in enumerate(entries) if entry[0] == as_cell(record_id))
            split.codes[row] = entries.pop(next(same_id, 0))[1]
        else:
            split.codes[row] = entries[0][1]
    if (split.codes == LEFT_OUT).all():
        raise DataError(
            f"{path} lists none of the records, such as {store.text('id', 0)!r}. Check that it "
            "belongs to this data, and data.id_column."
        )
    return split


def sequences_digest(store: Store) -> str:
    return xxhash.xxh3_128_hexdigest(store["hash"].data)


def as_plain_data(split: Split | None, store: Store) -> dict[str, Any]:
    """Return what lets a later stage have this split without drawing it again."""
    record: dict[str, Any] = {"version": FORMAT_VERSION, "sequences": sequences_digest(store)}
    if split:
        codes = base64.b64encode(zlib.compress(split.codes.tobytes(), 1)).decode()
        record |= {"how": split.how, "parts": split.parts, "codes": codes}
    return record


def from_plain_data(record: dict[str, Any], store: Store) -> Split | None:
    if record["version"] != FORMAT_VERSION:
        raise DataError(
            f"The checkpoint's split has format version {record['version']}, but this release "
            f"reads version {FORMAT_VERSION}. Upgrade evenfeed."
        )
    if "codes" not in record:
        return None
    codes = zlib.decompressobj().decompress(base64.b64decode(record["codes"]), len(store["hash"]))
    return Split(how=record["how"], parts=record["parts"], codes=np.frombuffer(codes, np.int8))
