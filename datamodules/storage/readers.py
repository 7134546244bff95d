"""Readers with TAPE's interface: a length, and a dict for each record."""

import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import lmdb
import numpy as np
from torch.utils.data import Dataset

from evenfeed.datamodules.storage.fasta import FASTA_SUFFIXES, header_id, read_fasta
from evenfeed.datamodules.storage.lines import parse_json
from evenfeed.datamodules.storage.paths import PathLike, existing, format_suffix, open_text
from evenfeed.datamodules.storage.pickles import load_plain
from evenfeed.errors import DataError, MissingFileError

Record = dict[str, Any]


class Reader(Dataset[Record], ABC):
    def __init__(self, data_file: PathLike, in_memory: bool = False) -> None:
        self.path = existing(data_file)
        self._kept: dict[int, Record] | None = {} if in_memory else None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, index: int) -> Record: ...

    def __getitem__(self, index: int) -> Record:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if self._kept is None:
            return self._read(index)
        if index not in self._kept:
            self._kept[index] = self._read(index)
        return self._kept[index]

    def __iter__(self) -> Iterator[Record]:
        return map(self._read, range(len(self)))

    def _as_record(self, value: Any, index: int) -> Record:
        if not isinstance(value, dict):
            raise DataError(
                f"{self.path}, record {index}: found a {type(value).__name__}. Each record must "
                "map field names to values."
            )
        value.setdefault("id", str(index))
        return value


class _Environment:
    """One open LMDB. lmdb refuses to open a file twice in a process, so readers share it."""

    _open: ClassVar["WeakValueDictionary[tuple[int, int], _Environment]"] = WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        # Without locks nothing is written beside the data, and the handle survives a fork.
        self.handle = lmdb.open(
            str(path), subdir=path.is_dir(), readonly=True, lock=False, readahead=False
        )

    @classmethod
    def of(cls, path: Path) -> "_Environment":
        status = os.stat(path / "data.mdb" if path.is_dir() else path)
        key = status.st_dev, status.st_ino
        environment = cls._open.get(key) or cls(path)
        pages = environment.handle.info()["last_pgno"] + 1
        # Reading past the end of a mapped file would kill the process without a message.
        if status.st_size < pages * environment.handle.stat()["psize"]:
            raise lmdb.Error("the file is truncated")
        cls._open[key] = environment
        return environment


class LMDBDataset(Reader):
    """Pickled records under the keys 0, 1, ..., and their count under ``num_examples``."""

    def __init__(self, data_file: PathLike, in_memory: bool = False) -> None:
        super().__init__(data_file, in_memory)
        self._environment: _Environment | None = None
        with self._begin() as transaction:
            self._length = int(self._load(transaction, "num_examples"))

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_environment": None}

    def __iter__(self) -> Iterator[Record]:
        with self._begin() as transaction:
            for index in range(self._length):
                yield self._as_record(self._load(transaction, str(index)), index)

    def _read(self, index: int) -> Record:
        with self._begin() as transaction:
            return self._as_record(self._load(transaction, str(index)), index)

    def _begin(self) -> Any:
        try:
            self._environment = self._environment or _Environment.of(self.path)
            return self._environment.handle.begin()
        except (lmdb.Error, OSError) as error:
            raise DataError(
                f"{self.path} cannot be opened as an LMDB ({error}). It should be a folder that "
                "holds a complete data.mdb, which no other library has open in this process."
            ) from None

    def _load(self, transaction: Any, key: str) -> Any:
        try:
            data = transaction.get(key.encode())
            if data is None:
                raise LookupError("there is no such key")
            return load_plain(data)
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(
                f"{self.path}, record {key}: {error}. Fetch the file again, or write it with "
                "only text, numbers, lists and numpy arrays."
            ) from None


class FastaDataset(Reader):
    """Records of ``id``, ``primary`` and ``protein_length``."""

    def __init__(self, data_file: PathLike, in_memory: bool = False) -> None:
        super().__init__(data_file, in_memory)
        # Two flat buffers: forked workers would copy a list of strings page by page.
        self._text = bytearray()
        stops = [0]
        for header, sequence in read_fasta(self.path):
            self._text += f"{header_id(header)}\n{sequence}".encode()
            stops.append(len(self._text))
        self._offsets = np.array(stops)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _read(self, index: int) -> Record:
        text = self._text[self._offsets[index] : self._offsets[index + 1]].decode()
        name, sequence = text.split("\n")
        return {"id": name, "primary": sequence, "protein_length": len(sequence)}


class JSONDataset(Reader):
    """A JSON list of records."""

    def __init__(self, data_file: PathLike, in_memory: bool = True) -> None:
        super().__init__(data_file)
        with open_text(self.path) as stream:
            text = stream.read()
        self._records = parse_json(text, str(self.path))
        if not isinstance(self._records, list):
            raise DataError(f"{self.path} must hold a list of records: put them between [ and ].")

    def __len__(self) -> int:
        return len(self._records)

    def _read(self, index: int) -> Record:
        return self._as_record(self._records[index], index)


class NPZDataset(Reader):
    """A folder with one ``.npz`` for each record, in the order of their names."""

    def __init__(
        self,
        data_file: PathLike,
        in_memory: bool = False,
        split_files: Collection[str] | None = None,
    ) -> None:
        super().__init__(data_file, in_memory)
        present = {path.name for path in self.path.glob("*.npz")}
        wanted = present if split_files is None else set(split_files)
        if missing := sorted(wanted - present):
            raise MissingFileError(
                f"{self.path} lacks {len(missing)} listed file(s), such as {missing[0]}. Add "
                "them, or take them off the list."
            )
        if not wanted:
            raise DataError(f"{self.path} holds no .npz files. Check the path.")
        self._names = sorted(wanted)

    def __len__(self) -> int:
        return len(self._names)

    def _read(self, index: int) -> Record:
        path = self.path / self._names[index]
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return {"id": path.stem, **arrays}
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise DataError(
                f"{path} cannot be read ({error}). Save it again with numpy.savez, without "
                "object arrays."
            ) from None


def dataset_factory(data_file: PathLike, in_memory: bool = False) -> Reader:
    """Pick the reader that fits a path."""
    path = existing(data_file)
    suffix = format_suffix(path)
    if suffix == ".lmdb" or (path / "data.mdb").exists():
        return LMDBDataset(path, in_memory)
    if path.is_dir():
        return NPZDataset(path, in_memory)
    if suffix in FASTA_SUFFIXES:
        return FastaDataset(path, in_memory)
    if suffix == ".json":
        return JSONDataset(path, in_memory)
    raise DataError(
        f"{path}: the format {suffix!r} is unknown. Use LMDB, FASTA, JSON or a folder of npz "
        "files, under its usual suffix."
    )
