"""Readers of Parquet, ROOT, HDF5 and npz files, which decode some columns of some row groups."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from evenfeed.datamodules.events import columns
from evenfeed.datamodules.events.columns import Column, Jagged, library
from evenfeed.errors import DataError, suggestion

_HDF5_ROWS = 1024
_ROOT_ROWS = 4096


class Reader(ABC):
    """An open file. ``tree`` matters to ROOT alone."""

    def __init__(self, path: Path, tree: str | None) -> None:
        self.path = path
        self._file: Any = None

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def bounds(self, names: Sequence[str]) -> list[int]:
        """Return the first row of each row group, and lastly the number of rows."""

    @abstractmethod
    def _read_rows(self, names: Sequence[str], start: int, stop: int) -> dict[str, Column]: ...

    def empty(self, names: Sequence[str]) -> dict[str, Column]:
        """Return columns of no rows, which tell the types."""
        return self._read_rows(names, 0, 0)

    def read(
        self, names: Sequence[str], bounds: Sequence[int], row_groups: Sequence[int]
    ) -> dict[str, Column]:
        parts = [self._read_rows(names, bounds[at], bounds[at + 1]) for at in row_groups]
        return {name: columns.concatenate([part[name] for part in parts]) for name in names}

    def close(self) -> None:
        self._file.close()

    def _common_length(self, lengths: dict[str, int]) -> int:
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise DataError(f"{self.path}: its columns differ in rows ({found}). Write it again.")
        return next(iter(lengths.values()))


class ParquetReader(Reader):
    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path, tree)
        self._arrow = library("pyarrow")
        self._file = library("pyarrow.parquet").ParquetFile(path, pre_buffer=False)

    def names(self) -> list[str]:
        return list(self._file.schema_arrow.names)

    def bounds(self, names: Sequence[str]) -> list[int]:
        footer = self._file.metadata
        return [
            0,
            *accumulate(footer.row_group(at).num_rows for at in range(footer.num_row_groups)),
        ]

    def _read_rows(self, names: Sequence[str], start: int, stop: int) -> dict[str, Column]:
        bounds = self.bounds(names)
        inside = [at for at, first in enumerate(bounds[:-1]) if start <= first < stop]
        return self.read(names, bounds, inside)

    def read(
        self, names: Sequence[str], bounds: Sequence[int], row_groups: Sequence[int]
    ) -> dict[str, Column]:
        # Workers already share the cores among them.
        threads = get_worker_info() is None
        table = self._file.read_row_groups(row_groups, columns=names, use_threads=threads)
        return {name: self._column(name, table[name]) for name in names}

    def _column(self, name: str, chunks: Any) -> Column:
        types = self._arrow.types
        array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        is_fixed = types.is_fixed_size_list(array.type)
        is_list = is_fixed or types.is_list(array.type) or types.is_large_list(array.type)
        inner = array.values if is_list else array
        if not types.is_primitive(inner.type) or types.is_temporal(inner.type):
            return columns.simplified(library("awkward").from_arrow(array))
        # pandas writes NaN as null, which comes back as NaN. Nothing else has such a value.
        if (is_list and array.null_count) or (
            inner.null_count and not types.is_floating(inner.type)
        ):
            raise DataError(f"{self.path}: column {name!r} has null entries. Fill or remove them.")
        values = inner.to_numpy(zero_copy_only=False)
        if is_fixed:
            return values.reshape(len(array), array.type.list_size)
        if is_list:
            offsets = array.offsets.to_numpy() if len(array) else np.zeros(1)
            return Jagged(values, offsets.astype(np.int64))
        return values


class RootReader(Reader):
    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path, tree)
        uproot = library("uproot")
        # Given as a Path, a name with a colon is not taken for "file:object".
        self._file = uproot.open(path, handler=uproot.MemmapSource, array_cache=None)
        if self._file.file.fEND > path.stat().st_size:
            raise OSError(f"it should have {self._file.file.fEND:,} bytes")
        kinds = self._file.classnames(cycle=False)
        trees = [name for name, kind in kinds.items() if kind in ("TTree", "ROOT::RNTuple")]
        if tree is None and len(trees) != 1:
            raise DataError(
                f"{path} has {len(trees)} trees ({', '.join(trees)}). Set treename in the YAML."
            )
        if tree is not None and tree not in trees:
            raise DataError(f"{path} has no tree {tree!r}. {suggestion(tree, trees)}")
        self._tree = self._file[tree or trees[0]]
        self._is_ntuple = kinds[tree or trees[0]] != "TTree"

    def names(self) -> list[str]:
        return list(self._tree.keys(full_paths=self._is_ntuple))

    def bounds(self, names: Sequence[str]) -> list[int]:
        if self._is_ntuple:
            return [0, *accumulate(part.num_entries for part in self._tree.cluster_summaries)]
        branches = [self._tree[name] for name in names]
        shared = set.intersection(*(set(branch.entry_offsets) for branch in branches))
        heaviest = max(branches, key=lambda branch: branch.uncompressed_bytes)
        bounds = [0]
        # Baskets of different branches need never end together; the heaviest then decides.
        for offset in heaviest.entry_offsets[1:]:
            if offset in shared or offset - bounds[-1] >= _ROOT_ROWS:
                bounds.append(int(offset))
        return sorted({*bounds, int(self._tree.num_entries)})

    def _read_rows(self, names: Sequence[str], start: int, stop: int) -> dict[str, Column]:
        return {
            name: columns.simplified(self._tree[name].array(entry_start=start, entry_stop=stop))
            for name in names
        }


class Hdf5Reader(Reader):
    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path, tree)
        library("hdf5plugin")  # registers Blosc, with which PyTables files are often written
        self._h5py = library("h5py")
        self._file = self._h5py.File(path, "r", locking=False)

    def names(self) -> list[str]:
        found: list[str] = []
        self._file.visit(found.append)
        return [name for name in found if getattr(self._file[name], "shape", None)]

    def bounds(self, names: Sequence[str]) -> list[int]:
        rows = self._common_length({name: len(self._file[name]) for name in names})
        heaviest = max((self._file[name] for name in names), key=lambda data: data.nbytes)
        chunk = heaviest.chunks[0] if heaviest.chunks else 1
        return [*range(0, rows, -(-_HDF5_ROWS // chunk) * chunk), rows]

    def _read_rows(self, names: Sequence[str], start: int, stop: int) -> dict[str, Column]:
        return {name: self._column(self._file[name], start, stop) for name in names}

    def _column(self, data: Any, start: int, stop: int) -> Column:
        if self._h5py.check_string_dtype(data.dtype):
            return data.asstr()[start:stop].astype(str)
        values = data[start:stop]
        if (element := self._h5py.check_vlen_dtype(data.dtype)) is None:
            return _native(values)
        counts = np.fromiter(map(len, values), np.int64, len(values))
        return Jagged.of_counts(np.concatenate([np.empty(0, element), *values]), counts)


class NpzReader(Reader):
    """An array in a zip file cannot be entered midway, so the file is one row group."""

    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path, tree)
        self._file = zipfile.ZipFile(path)

    def names(self) -> list[str]:
        members = [name.removesuffix(".npy") for name in self._file.namelist() if ".npy" in name]
        return [name for name in members if self._header(name)[0]]

    def bounds(self, names: Sequence[str]) -> list[int]:
        return [0, self._common_length({name: self._header(name)[0][0] for name in names})]

    def empty(self, names: Sequence[str]) -> dict[str, Column]:
        found = {}
        for name in names:
            shape, _, dtype = self._header(name)
            if dtype.hasobject:
                raise DataError(
                    f"{self.path}: {name!r} is an array of pickled objects, which could run code. "
                    "Save it padded, or as Parquet."
                )
            found[name] = np.empty((0, *shape[1:]), dtype)
        return found

    def _header(self, name: str) -> Any:
        with self._file.open(f"{name}.npy") as member:
            if np.lib.format.read_magic(member) == (1, 0):
                return np.lib.format.read_array_header_1_0(member)
            return np.lib.format.read_array_header_2_0(member)

    def _read_rows(self, names: Sequence[str], start: int, stop: int) -> dict[str, Column]:
        found = {}
        for name in names:
            with self._file.open(f"{name}.npy") as member:
                found[name] = _native(np.lib.format.read_array(member)[start:stop])
        return found


def _native(values: Any) -> Any:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


READERS: dict[str, type[Reader]] = {
    ".parquet": ParquetReader,
    ".pq": ParquetReader,
    ".root": RootReader,
    ".h5": Hdf5Reader,
    ".hdf5": Hdf5Reader,
    ".npz": NpzReader,
}


def open_reader(path: Path, tree: str | None = None) -> Reader:
    if path.suffix.lower() not in READERS:
        raise DataError(
            f"{path} is not an event file ({', '.join(READERS)}). Convert it, or narrow the glob."
        )
    return READERS[path.suffix.lower()](path, tree)
