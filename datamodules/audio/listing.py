"""Which clips a split holds, from caption tables, sound files and folders."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evenfeed.datamodules.storage.lines import parse_json
from evenfeed.datamodules.storage.tables import SPLIT_SPELLINGS, Table, plain_name
from evenfeed.errors import DataError

CLIP_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".npy")

_PATH_COLUMNS = ("file_path", "file_name", "file", "path", "audio_path", "audio")
_CAPTION_COLUMNS = ("caption", "captions", "text", "description", "label")


class Entry(NamedTuple):
    """One row of a table, or one file that was named directly."""

    id: str
    #: The clip's path, as it was written.
    path: str
    #: The table or folder that lists it; None for a file that was named by itself.
    source: Path | None = None
    #: Its place in the table, as in "line 3".
    row: str = ""
    captions: tuple[str, ...] = ()
    #: The role that the table's split column gives it.
    role: str | None = None

    def located(self, message: object) -> str:
        return f"{self.source}, {self.row}: {message}" if self.row else str(message)


@dataclass
class Listing:
    files: list[Path]
    entries: list[Entry] = field(default_factory=list)
    #: A sentence for each kind of thing that was left out.
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Names that replace the usual ones."""

    path: str | None = None
    caption: str | None = None
    id: str | None = None
    split: str | None = None


def read_listing(files: list[Path], columns: Columns, *, role: str) -> Listing:
    """Only "predict" goes without captions, and only "train" heeds a split column."""
    listing = Listing(files)
    for path in files:
        if not path.is_dir() and path.suffix.lower() not in CLIP_SUFFIXES:
            listing.entries += _rows(path, columns, role)
        elif role != "predict":
            raise DataError(
                f"{path} is no caption table. Set data.{role} to a CSV with the columns "
                "file_path and caption."
            )
        elif path.is_dir():
            _add_folder(listing, path, prefix=path if len(files) > 1 else Path())
        else:
            listing.entries.append(Entry(str(path), str(path)))
    return listing


def _add_folder(listing: Listing, folder: Path, *, prefix: Path) -> None:
    others = []
    for name in sorted(path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()):
        # macOS leaves a "._take.wav" of metadata beside each "take.wav".
        if name.suffix.lower() in CLIP_SUFFIXES and not name.name.startswith("._"):
            listing.entries.append(Entry((prefix / name).as_posix(), str(name), folder))
        else:
            others.append(name.as_posix())
    if others:
        listing.left_out.append(
            f"{len(others):,} file(s) in {folder} were left out, such as {others[0]!r}: "
            f"clips end in {', '.join(CLIP_SUFFIXES)}."
        )


def _rows(path: Path, columns: Columns, role: str) -> Iterator[Entry]:
    path_names: tuple[str, ...] = (columns.path,) if columns.path else _PATH_COLUMNS
    if role == "predict":  # the option may be a checkpoint's, and have meant another table
        path_names = tuple(dict.fromkeys((*path_names, *_PATH_COLUMNS)))
    table = Table(path, expected=(*path_names, columns.caption or "caption", "caption_1"))
    path_at = table.require(path_names, remedy="Set data.path_column.")
    captions_at = [] if role == "predict" else _caption_columns(table, columns.caption)
    id_at = _optional_column(table, "id", columns.id) if role == "predict" else None
    split_at = _optional_column(table, "split", columns.split) if role == "train" else None
    for number, cells in table:
        where = f"{path}, {table.unit} {number}"
        if not cells[path_at]:
            raise DataError(f"{where}: the path is empty. Fill it in or remove the row.")
        captions = [
            caption
            for at in captions_at
            for caption in _captions(
                cells[at], f"{where}: {table.columns[at]!r} of {cells[path_at]}"
            )
        ]
        if split_at is not None and cells[split_at].lower() not in SPLIT_SPELLINGS:
            raise DataError(
                f"{where}: {cells[split_at]!r} is no split. Write train, val or test, or rename "
                f"the column {table.columns[split_at]!r}."
            )
        yield Entry(
            id=(cells[id_at] if id_at is not None else "") or cells[path_at],
            path=cells[path_at],
            source=path,
            row=f"{table.unit} {number}",
            captions=tuple(captions),
            role=None if split_at is None else SPLIT_SPELLINGS[cells[split_at].lower()],
        )


def _captions(cell: str, place: str) -> list[str]:
    """A cell holds one caption or, as in JSON lines and Parquet, a list of them."""
    is_list = re.fullmatch(r"""\[\s*(["'].*)?\]""", cell, re.DOTALL)
    captions = parse_json(cell, place) if is_list else [cell]
    if not captions or not all(isinstance(text, str) and text.strip() for text in captions):
        raise DataError(
            f"{place} is empty. Write a caption or remove the row. Clips with unequal numbers of "
            "captions take one row for each caption."
        )
    return [" ".join(text.split()) for text in captions]


def _optional_column(table: Table, usual: str, chosen: str | None) -> int | None:
    if chosen:
        return table.require([chosen], remedy=f"Correct data.{usual}_column.")
    return table.find([usual])


def _caption_columns(table: Table, chosen: str | None) -> list[int]:
    """Return the column NAME together with NAME_1, NAME_2 and so on."""
    names = (chosen,) if chosen else _CAPTION_COLUMNS
    for name in names:
        numbered = re.compile(rf"{re.escape(name)}[\s_-]*\d+", re.IGNORECASE)
        found = {table.find([column]) for column in table.columns if numbered.fullmatch(column)}
        if columns := [at for at in found | {table.find([name])} if at is not None]:
            return sorted(columns, key=lambda at: plain_name(table.columns[at]))
    return [table.require(names, remedy="Set data.caption_column.")]
