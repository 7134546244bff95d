"""Streams any protein file as records with TAPE's field names."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from evenfeed.datamodules.proteins import fasta_records, structures
from evenfeed.datamodules.proteins.reading import Reading, ReadOptions, Records
from evenfeed.datamodules.proteins.table_records import reader_records, table_records
from evenfeed.datamodules.storage.fasta import FASTA_SUFFIXES
from evenfeed.datamodules.storage.paths import format_suffix, open_text
from evenfeed.datamodules.storage.readers import Record, dataset_factory
from evenfeed.datamodules.storage.tables import TABLE_SUFFIXES
from evenfeed.errors import DataError

Format = Callable[[Reading], Records]


def _named_fields(reading: Reading) -> Records:
    return reader_records(dataset_factory(reading.path), reading)


def _json(reading: Reading) -> Records:
    # Hugging Face's datasets write JSON lines under this suffix.
    is_lines = _opening(reading.path).lstrip().startswith("{")
    return table_records(reading) if is_lines else _named_fields(reading)


_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys(TABLE_SUFFIXES, table_records),
    **dict.fromkeys(FASTA_SUFFIXES, fasta_records.fasta_records),
    **dict.fromkeys((".a2m", ".a3m", ".afa"), fasta_records.aligned_fasta_records),
    **dict.fromkeys((".sto", ".stk", ".sth", ".stockholm"), fasta_records.stockholm_records),
    **dict.fromkeys((".pdb", ".ent"), structures.pdb_records),
    **dict.fromkeys((".cif", ".mmcif"), structures.mmcif_records),
    ".dssp": structures.dssp_records,
    ".json": _json,
    ".lmdb": _named_fields,
}
_BY_CONTENT: dict[str, Format] = {
    r"^# STOCKHOLM": fasta_records.stockholm_records,
    r"^\[ID\]\s*$": structures.proteinnet_records,
    r"^\s*>": fasta_records.fasta_records,
    r"^(HEADER    |ATOM  [ \d]{5} )": structures.pdb_records,
}
_BINARY_TABLES = (".xls", ".ods", ".numbers")
_OPENING_CHARACTERS = 65_536


def _opening(path: Path) -> str:
    with open_text(path) as stream:
        return stream.read(_OPENING_CHARACTERS)


def _format(path: Path) -> Format:
    suffix = format_suffix(path)
    if path.is_dir():
        is_packed = suffix == ".lmdb" or (path / "data.mdb").exists() or any(path.glob("*.npz"))
        return _named_fields if is_packed else _folder
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix in _BINARY_TABLES or path.name == "data.mdb":
        remedy = "Give its folder" if suffix == ".mdb" else "Save it as xlsx or CSV"
        raise DataError(f"{path}: the format {suffix!r} is not read. {remedy}.")
    opening = _opening(path)
    for signature, reader in _BY_CONTENT.items():
        if re.search(signature, opening, re.MULTILINE):
            return reader
    if suffix == ".txt":
        return table_records
    raise DataError(
        f"{path}: the format {suffix!r} is unknown. Use a table, FASTA, an alignment, a "
        "structure, ProteinNet text, JSON, LMDB or a folder of npz files, under its usual suffix."
    )


def _folder(reading: Reading) -> Records:
    folder = reading.path
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if format_suffix(path) not in _BY_SUFFIX:
            reading.findings.count("are files of no known suffix and were not read", path.name)
            continue
        reading.path = path
        for place, record in _format(path)(reading):
            yield f"{path.name}, {place}", record
    reading.path = folder


def takes_further_files(path: Path) -> bool:
    """Tell whether ``label_file`` and ``mask_file`` can apply to a path."""
    reader = _format(path)
    return reader is _folder or reader.__module__ == fasta_records.__name__


def records_of(reading: Reading) -> Records:
    return _format(reading.path)(reading)


def read_records(
    path: Path, options: ReadOptions, *, label_fields: Sequence[str]
) -> Iterator[tuple[str, Record]]:
    """Yield each record with its place in the file.

    A record has ``id`` and ``primary``. A label that the file does not hold under one of
    ``label_fields`` is put under the first of them; with none, no label is looked for.
    """
    reading = Reading(path=path, options=options, label_fields=label_fields)
    for index, (place, record) in enumerate(records_of(reading)):
        yield place, record | {"id": record.get("id") or str(index)}
