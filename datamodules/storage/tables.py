"""Delimited tables as people save them. Every cell is text until someone asks for a number."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from evenfeed.datamodules.storage.paths import open_text
from evenfeed.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
MAX_CELL_CHARACTERS = 1_000_000
_HEADER_SEARCH_LINES = 30
_DELIMITERS = ",\t;"


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


class Table:
    """A table whose header is the first row that holds one of the ``expected`` names."""

    def __init__(self, path: Path, *, expected: Collection[str]) -> None:
        self.path = path
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self._header_line, self._delimiter, self.columns = self._find_header(expected)

    def _find_header(self, expected: Collection[str]) -> tuple[int, str, list[str]]:
        with open_text(self.path) as stream:
            lines = list(islice(stream, _HEADER_SEARCH_LINES))
        wanted = {_plain(name) for name in expected}
        candidates = [
            (number, delimiter, [cell.strip() for cell in cells])
            for number, line in enumerate(lines, 1)
            for delimiter in _DELIMITERS
            for cells in csv.reader([line[:MAX_CELL_CHARACTERS]], delimiter=delimiter)
            if any(cell.strip() for cell in cells)
        ]
        if not candidates:
            raise DataError(f"{self.path} is empty. It needs a header and at least one row.")
        headers = [entry for entry in candidates if wanted & set(map(_plain, entry[2]))]
        return min(headers or candidates, key=lambda entry: (entry[0], -len(entry[2])))

    def find(self, names: Sequence[str]) -> int | None:
        """Return the column of the first name that is present, ignoring case and spaces."""
        columns = [_plain(column) for column in self.columns]
        for name in map(_plain, names):
            if columns.count(name) > 1:
                raise DataError(f"{self.path} has two columns named {name!r}. Rename one.")
            if name in columns:
                return columns.index(name)
        return None

    def require(self, names: Sequence[str], *, remedy: str) -> int:
        column = self.find(names)
        if column is None:
            present = ", ".join(repr(name[:40]) for name in self.columns)
            raise DataError(
                f"{self.path} has no column named {' or '.join(map(repr, names))}. "
                f"Its columns are {present}. {remedy}"
            )
        return column

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not empty, as its line number and one cell for each column."""
        width = len(self.columns)
        with open_text(self.path) as stream:
            body = islice(stream, self._header_line, None)
            rows = csv.reader(body, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            try:
                for row in rows:
                    line, cells = self._header_line + rows.line_num, [cell.strip() for cell in row]
                    if any(cells[width:]):
                        raise csv.Error(f"{len(cells)} cells under {width} column names")
                    if any(cells):
                        yield line, cells[:width] + [""] * (width - len(cells))
            except csv.Error as error:
                raise DataError(
                    f"{self.path}, line {self._header_line + rows.line_num}: {error}. Correct the "
                    f"row; a cell that holds {self._delimiter!r} needs double quotes."
                ) from None
