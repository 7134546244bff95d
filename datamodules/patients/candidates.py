"""Reads patients' candidate genes from a table."""

import re
from pathlib import Path

from evenfeed.datamodules.storage.tables import Table

_ID_COLUMNS = ("id", "patient_id", "patient")
_GENE_COLUMNS = ("candidates", "candidate_genes", "all_candidate_genes", "genes", "gene")


def read_candidates(path: Path, column: str | None) -> dict[str, list[str]]:
    """Return genes by patient id. A cell lists one gene or many; a patient may have many rows."""
    table = Table(path, expected=_ID_COLUMNS)
    ids = table.require(_ID_COLUMNS, remedy="Name the patients' column 'id'.")
    genes = table.require(
        [column] if column else _GENE_COLUMNS, remedy="Choose one with data.candidate_column=NAME."
    )
    lists: dict[str, list[str]] = {}
    for _, row in table:
        lists.setdefault(row[ids], []).extend(re.findall(r"[^,;|\s]+", row[genes]))
    return lists
