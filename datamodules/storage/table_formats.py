"""The file formats of tables. Each gives column names, and numbered rows of text."""

import csv
import datetime
import gzip
import io
import json
import warnings
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from evenfeed.datamodules.storage.lines import parse_json, read_lines
from evenfeed.errors import DataError

MAX_CELL_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 2 * 1024**3
_HEADER_SEARCH_ROWS = 30
_DELIMITERS = ",\t;|"

Rows = Iterator[tuple[int, list[str]]]
#: Counts the expected names among some cells.
HeaderScore = Callable[[list[str]], int]


def as_text(value: Any) -> str:
    """Return a typed cell as a CSV file would hold it, with lists and objects as JSON."""
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


class TableFormat(ABC):
    columns: list[str]
    #: What a row's number counts.
    unit = "line"
    #: Empty where cells are typed.
    delimiter = ""

    def __init__(self, path: Path, score: HeaderScore) -> None:
        self.path = path
        self.columns = [name.strip() for name in self._header(score)]
        if not any(self.columns):
            raise DataError(f"{path} is empty. It needs a header and at least one row.")

    @abstractmethod
    def _header(self, score: HeaderScore) -> list[str]: ...

    @abstractmethod
    def rows(self) -> Rows: ...


def _best_header(
    candidates: list[tuple[int, Any, list[str]]], score: HeaderScore
) -> tuple[int, Any, list[str]]:
    """Pick among (row, key, cells). A title may hold one expected name; the header holds more."""

    def merit(candidate: tuple[int, Any, list[str]]) -> tuple[int, bool, int, int]:
        number, _, cells = candidate
        filled = sum(bool(cell.strip()) for cell in cells)
        return score(cells), filled > 1, -number, filled

    filled = [entry for entry in candidates if any(cell.strip() for cell in entry[2])]
    return max(filled, key=merit, default=(0, "", []))


class Delimited(TableFormat):
    def _header(self, score: HeaderScore) -> list[str]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        candidates = [
            (number, delimiter, cells)
            for number, line in enumerate(islice(read_lines(self.path), _HEADER_SEARCH_ROWS), 1)
            for delimiter in _DELIMITERS
            for cells in csv.reader(
                [line[:MAX_CELL_CHARACTERS]], delimiter=delimiter, skipinitialspace=True
            )
        ]
        self._header_line, self.delimiter, cells = _best_header(candidates, score)
        return cells

    def rows(self) -> Rows:
        body = islice(read_lines(self.path), self._header_line, None)
        reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        width, first_line = len(self.columns), self._header_line + 1
        try:
            for row in reader:
                if len(row) > width and any(cell.strip() for cell in row[width:]):
                    raise csv.Error(f"{len(row)} cells under {width} column names")
                yield first_line, row
                first_line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {first_line}: {error}. Correct the row; a cell that holds "
                f"{self.delimiter!r} needs double quotes."
            ) from None


class JsonLines(TableFormat):
    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(read_lines(self.path), 1):
            if line.strip():
                place = f"{self.path}, line {number}"
                if not isinstance(value := parse_json(line, place), dict):
                    raise DataError(f"{place} is no JSON object. Write one {{...}} on each line.")
                yield number, value

    def _header(self, score: HeaderScore) -> list[str]:
        self._keys = list({key: None for _, value in self._objects() for key in value})
        return self._keys

    def rows(self) -> Rows:
        for number, value in self._objects():
            yield number, [as_text(value.get(key)) for key in self._keys]


@contextmanager
def _binary(path: Path, kind: str) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            # By content, as Parquet that is compressed inside is often named .gz too.
            is_gzipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield io.BytesIO(gzip.decompress(file.read())) if is_gzipped else file
    except DataError:
        raise
    except Exception as error:  # the libraries raise many kinds for a damaged file
        raise DataError(
            f"{path} cannot be read as {kind} ({error}). Save it again, or as CSV."
        ) from None


class Parquet(TableFormat):
    unit = "row"

    def _header(self, score: HeaderScore) -> list[str]:
        from pyarrow import parquet

        with _binary(self.path, "Parquet") as file:
            return list(parquet.ParquetFile(file).schema_arrow.names)

    def rows(self) -> Rows:
        from pyarrow import parquet

        with _binary(self.path, "Parquet") as file:
            batches = parquet.ParquetFile(file).iter_batches(batch_size=4096, use_threads=False)
            rows = (
                [as_text(value) for value in row]
                for batch in batches
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            yield from enumerate(rows, 1)


class Workbook(TableFormat):
    """The one visible sheet that has the expected columns."""

    unit = "row"

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import openpyxl

        with _binary(self.path, "an Excel workbook") as file:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise DataError(
                    f"{self.path} unpacks to {size:,} bytes, past the limit of "
                    f"{MAX_WORKBOOK_BYTES:,}. Save the sheet as CSV."
                )
            with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield workbook

    def _cells(self, sheet: Any) -> Rows:
        sheet.reset_dimensions()  # some programs state too small a range
        for number, row in enumerate(sheet.iter_rows(), 1):
            yield number, [self._shown(cell) for cell in row]

    def _shown(self, cell: Any) -> str:
        if type(cell.value) is int and not cell.number_format.strip("0"):
            return str(cell.value).zfill(len(cell.number_format))
        return as_text(cell.value)

    def _header(self, score: HeaderScore) -> list[str]:
        with self._open() as workbook:
            headers = [
                _best_header([(number, sheet.title, cells) for number, cells in top], score)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
                for top in [islice(self._cells(sheet), _HEADER_SEARCH_ROWS)]
            ]
        self._header_row, self._sheet, cells = _best_header(headers, score)
        rivals = [sheet for _, sheet, other in headers if 0 < score(cells) == score(other)]
        if len(rivals) > 1:
            raise DataError(
                f"{self.path}: the sheets {', '.join(map(repr, rivals))} could each be the data. "
                "Save each as a file of its own."
            )
        return cells

    def rows(self) -> Rows:
        with self._open() as workbook:
            yield from islice(self._cells(workbook[self._sheet]), self._header_row, None)
