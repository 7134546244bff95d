"""Streams any protein file as records with TAPE's field names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenfeed.datamodules.storage.fasta import FASTA_SUFFIXES, read_fasta
from evenfeed.datamodules.storage.paths import format_suffix
from evenfeed.datamodules.storage.readers import Record, dataset_factory
from evenfeed.datamodules.storage.tables import TABLE_SUFFIXES, Table

_SEQUENCE_COLUMNS = ("sequence", "seq", "primary")
_ID_COLUMNS = ("id", "name")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to find records in a user's files. Part of the cache key."""

    sequence_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None


def read_records(
    path: Path, options: ReadOptions, *, label_fields: Sequence[str]
) -> Iterator[tuple[str, Record]]:
    """Yield each record with its place in the file.

    A record has ``id`` and ``primary``. A label that the file does not hold under one of
    ``label_fields`` is put under the first of them; with none, no label is looked for.
    """
    suffix = format_suffix(path)
    if suffix in TABLE_SUFFIXES:
        yield from _table_records(path, options, label_fields)
    elif suffix in FASTA_SUFFIXES:
        for number, (header, sequence) in enumerate(read_fasta(path), 1):
            yield f"record {number}", {"id": "".join(header.split()[:1]), "primary": sequence}
    else:
        for index, record in enumerate(dataset_factory(path)):
            yield f"record {index}", record


def _table_records(
    path: Path, options: ReadOptions, label_fields: Sequence[str]
) -> Iterator[tuple[str, Record]]:
    sequence_names = [options.sequence_column] if options.sequence_column else _SEQUENCE_COLUMNS
    table = Table(path, expected=sequence_names)
    columns = {
        "primary": table.require(sequence_names, remedy="Set data.sequence_column."),
        "id": table.require([options.id_column], remedy="Correct data.id_column.")
        if options.id_column
        else table.find(_ID_COLUMNS),
        "valid_mask": table.find(["valid_mask", "mask"]),
    }
    if label_fields:
        label_names = [options.label_column] if options.label_column else label_fields
        columns[label_fields[0]] = table.require(label_names, remedy="Set data.label_column.")
    for index, (line, cells) in enumerate(table):
        record = {field: cells[column] for field, column in columns.items() if column is not None}
        yield f"line {line}", {"id": str(index), **record}
