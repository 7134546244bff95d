"""Folders that are derived from users' files: built once, under a lock, whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs
import xxhash
from filelock import FileLock

from evenfeed import __version__
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import DataError

FORMAT_VERSION = 1


def cache_root(cache_dir: PathLike | None) -> Path:
    chosen = cache_dir or os.environ.get("EVENFEED_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("evenfeed")).expanduser().absolute()


def digest(value: Any) -> str:
    """Return a short, stable name for JSON-like data."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def _stamps(source: Path) -> Iterator[tuple[str, int, int, int]]:
    source = source.resolve()
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        # Any reader of an LMDB rewrites its lock file.
        if path.is_file() and path.name != "lock.mdb":
            status = path.stat()
            yield str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cached_folder(
    kind: str,
    *,
    sources: Iterable[Path],
    options: Mapping[str, Any],
    build: Callable[[Path], None],
    cache_dir: PathLike | None,
) -> Path:
    """Return the folder that ``build`` fills. ``options`` must hold all that shapes it."""
    stamps = [stamp for source in sources for stamp in _stamps(source)]
    root = cache_root(cache_dir)
    folder = root / f"{kind}-{digest([FORMAT_VERSION, __version__, stamps, options])}"
    if folder.is_dir():
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                _build_whole(folder, build)
    except DataError:
        raise
    except OSError as error:
        raise DataError(
            f"Could not build the cache in {root} ({error}). Free some space there, or set "
            "data.cache_dir to another folder."
        ) from error
    return folder


def _build_whole(folder: Path, build: Callable[[Path], None]) -> None:
    partial = Path(f"{folder}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a process that was killed
    partial.mkdir()
    try:
        build(partial)
        for path in filter(Path.is_file, partial.rglob("*")):
            with path.open("rb") as written:
                os.fsync(written.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
