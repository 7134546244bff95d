"""Tables as people save them. Every cell is text until someone asks for a number."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from evenfeed.datamodules.storage import numbers
from evenfeed.datamodules.storage.paths import format_suffix
from evenfeed.datamodules.storage.table_formats import (
    Delimited,
    JsonLines,
    Parquet,
    TableFormat,
    Workbook,
)
from evenfeed.errors import DataError

_FORMATS: dict[str, type[TableFormat]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), Delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), JsonLines),
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), Workbook),
}
TABLE_SUFFIXES = tuple(_FORMATS)
#: What a split column may say, in lower case, and the role that it means.
SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_MAX_LISTED_COLUMNS = 60


def plain_name(name: str) -> str:
    """Return a column's name without its letter case, spaces and other separators."""
    return re.sub(r"[\s_#\ufeff-]+", "", name.lower())


class Columns:
    """The names of a file's columns or fields."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self.columns = path, list(columns)

    def find(self, names: Sequence[str]) -> int | None:
        """Return the column of the first name that is present, ignoring case and spaces."""
        columns = [plain_name(column) for column in self.columns]
        for name in names:
            if columns.count(plain_name(name)) > 1:
                raise DataError(f"{self.path} has two columns named {name!r}. Rename one.")
            if plain_name(name) in columns:
                return columns.index(plain_name(name))
        return None

    def require(self, names: Sequence[str], *, remedy: str) -> int:
        column = self.find(names)
        if column is None:
            present = ", ".join(repr(name[:40]) for name in self.columns[:_MAX_LISTED_COLUMNS])
            raise DataError(
                f"{self.path} has no column named {' or '.join(map(repr, names))}. "
                f"Its columns are {present}. {remedy}"
            )
        return column


class Table(Columns):
    """Delimited text, JSON lines, Parquet or xlsx, gzipped or not.

    The header is the first row that holds the most of the ``expected`` names. Lists and objects
    in typed formats become JSON text.
    """

    def __init__(self, path: Path, *, expected: Collection[str]) -> None:
        wanted = {plain_name(name) for name in expected}
        suffix = format_suffix(path)
        kind = JsonLines if suffix == ".json" else _FORMATS.get(suffix, Delimited)
        self._format = kind(path, lambda cells: len(wanted & set(map(plain_name, cells))))
        super().__init__(path, self._format.columns)
        #: "line" or "row": what the number of a row counts.
        self.unit = self._format.unit
        self._decimal_marks: dict[int, str] = {}

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not empty, as its line number and one cell for each column."""
        width, header = len(self.columns), self.columns
        # Files that were joined end to end repeat their header, perhaps after a byte-order mark.
        headers = (header, [f"\ufeff{header[0]}", *header[1:]]) if self._format.delimiter else ()
        for number, row in self._format.rows():
            cells = [cell.strip() for cell in row]
            if len(cells) != width:
                cells = cells[:width] + [""] * (width - len(cells))
            if any(cells) and cells not in headers:
                yield number, cells

    def number(self, cell: str, column: int) -> float | None:
        """Return a cell's value, or None for an empty one, NA and the like.

        Decimal commas are understood; the rest of the column settles 1,234 and 1.234. The
        ``ValueError`` for any other text leaves the file and the row to the caller.
        """
        if cell.lower() in numbers.MISSING:
            return None
        if not numbers.reads_either_way(cell):
            return numbers.parse_number(cell)
        if column not in self._decimal_marks:
            self._decimal_marks[column] = self._decimal_mark(cell, column)
        return numbers.parse_number(cell, self._decimal_marks[column])

    def _decimal_mark(self, cell: str, column: int) -> str:
        delimiter, mark = self._format.delimiter, "," if "," in cell else "."
        if mark == "." and delimiter in ("", ","):
            return mark
        for _, cells in self:
            if shown := numbers.decimal_mark(cells[column]):
                return shown
        if (mark == ",") == (delimiter == ";"):
            return mark
        raise ValueError(
            f"the {mark!r} in {cell!r} may mark decimals or thousands, and no other value of the "
            "column shows which (add a fourth decimal to one, or remove the thousands marks)"
        )
