"""Users' paths: checking, naming and opening them."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from evenfeed.errors import ConfigError, DataError, MissingFileError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


def existing(path: PathLike) -> Path:
    if not str(path).strip():  # Path would take it for "."
        raise ConfigError("A path is empty. Name a file or a folder, or leave the option out.")
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise MissingFileError(
            f"{found} does not exist (looked for {found.absolute()}). Check the path."
        )
    return found


def existing_paths(paths: Paths) -> list[Path]:
    """Return one path or several as a list. A file listed twice would be fed twice."""
    several = isinstance(paths, Sequence) and not isinstance(paths, str)
    found = [existing(path) for path in (paths if several else [paths])]  # type: ignore[union-attr,arg-type]
    seen: set[Path] = set()
    for path in found:
        if path.resolve() in seen:
            raise ConfigError(f"{path} is listed twice. Remove one of the entries.")
        seen.add(path.resolve())
    return found


def _without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_suffix(path: Path) -> str:
    """Return ".csv" for both ``a.CSV`` and ``a.csv.gz``."""
    return _without_gz(path).suffix.lower()


def named_by_stem(paths: Paths) -> dict[str, Path]:
    """Name test files as their metrics will be."""
    named: dict[str, Path] = {}
    for path in existing_paths(paths):
        name = _without_gz(path.absolute()).stem.lower()
        if name in named:
            raise ConfigError(
                f"{named[name]} and {path} would both report as {name!r}. Rename one of them."
            )
        named[name] = path
    return named


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, gzipped or not; a failure while reading names the file."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read ({error}). Check or replace the file.") from None
