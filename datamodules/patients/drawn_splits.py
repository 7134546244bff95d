"""A split of patients by gene: how it is drawn, and how a run and its checkpoint keep it."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenfeed.datamodules.patients.graph import KnowledgeGraph
from evenfeed.datamodules.patients.identifiers import DISEASE, GENE, key
from evenfeed.datamodules.patients.records import PatientRecord
from evenfeed.datamodules.storage.spreadsheet import write_csv
from evenfeed.errors import DataError
from evenfeed.samplers.randomness import scrambled

_FORMAT_VERSION = 1
_HELD_OUT_SHARE = 0.15


def split_by_gene(records: Sequence[PatientRecord], graph: KnowledgeGraph, seed: int) -> list[str]:
    """Return a split for each patient. Those who share a gene, or else a disease, stay together."""
    labels: dict[Hashable, int] = {}
    links = []
    for row, record in enumerate(records):
        kind, true = (GENE, record.genes) if record.genes else (DISEASE, record.diseases)
        for names in true:
            nodes = (node for name in names if (node := graph.find(kind, name)) is not None)
            label = labels.setdefault(next(nodes, key(kind, names[0])), len(labels))
            links.append((row, len(records) + label))
    rows, columns = np.array(links, np.int64).reshape(-1, 2).T
    matrix = sparse.coo_array(
        (np.ones(len(rows)), (rows, columns)), (len(records) + len(labels),) * 2
    )
    groups = connected_components(matrix, directed=False)[1]
    usable = [isinstance(label, int) for label in labels]
    order = np.unique(groups[len(records) :][usable])
    order = order[scrambled(order, seed).argsort()]
    if len(order) < 3:
        raise DataError(
            f"The training patients have {len(order)} causal gene(s) in {graph.source}, too few to "
            "split by gene. Add patients, or set data.val=FILE."
        )
    count = max(round(len(order) * _HELD_OUT_SHARE), 1)
    split_of = dict.fromkeys(order[:count], "val") | dict.fromkeys(order[count : 2 * count], "test")
    return [split_of.get(group, "train") for group in groups[: len(records)]]


def write(records: Sequence[PatientRecord], splits: Sequence[str], path: Path) -> None:
    rows = [
        {"id": record.id, "split": split, "format_version": _FORMAT_VERSION}
        for record, split in zip(records, splits, strict=True)
    ]
    write_csv(rows, path)


def _hashed_id(record: PatientRecord) -> str:
    return xxhash.xxh3_64_hexdigest(str(record.id).encode())


def state(records: Sequence[PatientRecord], splits: Sequence[str]) -> dict[str, Any]:
    by_id = dict(zip(map(_hashed_id, records), splits, strict=True))
    return {"version": _FORMAT_VERSION, "by_id": by_id}


def restored(
    saved: dict[str, Any], records: Sequence[PatientRecord], files: Sequence[str]
) -> list[str]:
    """A new draw would test the model on patients that it was trained on."""
    for record in records:
        if _hashed_id(record) not in saved["by_id"]:
            raise DataError(
                f"{', '.join(files)}: patient {record.id!r} was not there when the checkpoint's "
                "split was drawn. Give new patients as data.test, or start a run with weights=."
            )
    return [saved["by_id"][_hashed_id(record)] for record in records]
