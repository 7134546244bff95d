"""Fetches a published archive and unpacks it, whole or not at all."""

import logging
import shutil
import tarfile
import zlib
from pathlib import Path

from filelock import FileLock

from evenfeed.errors import DataError


def fetch_folder(name: str, *, address: str, checksum: str | None, root: Path) -> None:
    """Make ``root/name`` from ``address/name.tar.gz``, or from a copy of that file in ``root``.

    ``checksum`` is written as "md5:..." or "sha256:...".
    """
    if (root / name).is_dir():
        return
    archive = root / f"{name}.tar.gz"
    url = f"{address.rstrip('/')}/{archive.name}"
    remedy = (
        f"Put a copy of the archive at {archive}, or set data.download_url to a mirror, or pass "
        "the splits as tables with data.train, data.val and data.test."
    )
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{name}.lock"):
            if (root / name).is_dir():
                return
            is_users_copy = archive.exists()
            try:
                _obtain(url, archive, checksum)
                _unpack(archive, root / name)
            finally:
                if not is_users_copy:
                    archive.unlink(missing_ok=True)
    except (OSError, ValueError, EOFError, tarfile.TarError, zlib.error) as error:
        source = archive if archive.exists() else url
        raise DataError(f"Could not get {name} from {source} ({error}). {remedy}") from None


def _obtain(url: str, archive: Path, checksum: str | None) -> None:
    import pooch

    if not archive.exists():
        pooch.get_logger().setLevel(logging.WARNING)
        pooch.retrieve(url, checksum, archive.name, archive.parent, progressbar=True)
    elif checksum:  # pooch would overwrite a copy that differs
        algorithm, _, expected = checksum.lower().rpartition(":")
        if (found := pooch.file_hash(str(archive), algorithm or "sha256")) != expected:
            raise ValueError(f"its checksum is {found}, and data.download_checksum {expected}")


def _unpack(archive: Path, folder: Path) -> None:
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a process that was killed
    try:
        with tarfile.open(archive) as members:
            members.extractall(partial, filter="data")
        if not (partial / folder.name).is_dir():
            raise ValueError(f"the archive holds no folder {folder.name!r}")
        (partial / folder.name).rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
