"""Copies of input files on a node's own disk."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from tqdm import tqdm

from evenfeed.datamodules.storage.cache import digest
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import DataError


class Staging:
    """Processes that stage in one folder share its copies.

    With ``where=True`` the folder is a temporary one, emptied when its last user lets go. Copies
    in a folder that the user names stay for later runs.
    """

    def __init__(self, where: bool | PathLike) -> None:
        self._where = where
        parent = tempfile.gettempdir() if isinstance(where, int) else where
        self.folder = Path(parent).expanduser().absolute() / f"evenfeed-staging-{os.getuid()}"
        self._release: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Staging, (self._where,)

    def copy(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the place of each file's copy."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.folder.is_symlink() or self.folder.stat().st_uid != os.getuid():
                raise PermissionError("the folder is a link, or another user's")
            with FileLock(self.folder / "lock"):
                self._take_lease()
                copies = {path: self._place(Path(path)) for path in paths}
                _copy_all(
                    {path: copy for path, copy in copies.items() if not _is_fresh(path, copy)}
                )
        except OSError as error:
            self.release()
            raise DataError(
                f"Could not copy the inputs to {self.folder} ({error}). Set data.copy_inputs to a "
                "folder with enough room, or to false."
            ) from error
        return {path: str(copy) for path, copy in copies.items()}

    def release(self) -> None:
        if self._release:
            self._release()
        self._release = None

    def _place(self, path: Path) -> Path:
        # Named by a digest, so that no path leads out of the folder.
        return self.folder / "copies" / digest(str(path.resolve())) / path.name

    def _take_lease(self) -> None:
        if self._release is None and isinstance(self._where, int):
            # The system drops the lock of a killed process, so its lease does not linger.
            lease = FileLock(self.folder / f"{uuid.uuid4().hex}.lease", thread_local=False)
            lease.acquire()
            self._release = weakref.finalize(self, _give_up, self.folder, lease, os.getpid())


def _is_fresh(path: str, copy: Path) -> bool:
    if not copy.is_file():
        return False
    original, copied = os.stat(path), copy.stat()
    return (original.st_size, original.st_mtime_ns) == (copied.st_size, copied.st_mtime_ns)


def _copy_all(copies: dict[str, Path]) -> None:
    if not copies:
        return
    total = sum(map(os.path.getsize, copies))
    with tqdm(desc="Copying inputs", total=total, unit="B", unit_scale=True) as progress:
        for path, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copy.with_name(".partial")
            try:
                shutil.copy2(path, partial)
                partial.replace(copy)
            finally:
                partial.unlink(missing_ok=True)
            progress.update(copy.stat().st_size)


def _give_up(folder: Path, lease: BaseFileLock, process: int) -> None:
    if process != os.getpid():  # a forked worker
        return
    lease.release()
    if not folder.is_dir():
        return
    with FileLock(folder / "lock"):
        for path in folder.glob("*.lease"):
            try:
                with FileLock(path, timeout=0):
                    path.unlink(missing_ok=True)
            except Timeout:
                return
        shutil.rmtree(folder / "copies", ignore_errors=True)
