"""The packed store: a split as flat, memory-mapped columns with offsets."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from evenfeed.datamodules.storage.cache import cached_folder, digest
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import DataError

_INDEX = "store.json"


class StoreWriter:
    """Appends records to columns, a chunk at a time."""

    def __init__(self, folder: Path) -> None:
        #: JSON data to keep with the store, such as counts of what was replaced.
        self.facts: dict[str, Any] = {}
        self._folder = folder
        self._layouts: dict[str, dict[str, Any]] = {}
        self._hashers: dict[str, xxhash.xxh3_128] = {}

    def add(self, column: str, values: NDArray[Any]) -> None:
        """Append one row, of any fixed shape, for each record."""
        form = {"dtype": values.dtype.str, "row_shape": list(values.shape[1:])}
        layout = self._layouts.setdefault(column, {**form, "rows": 0})
        if form != {key: layout[key] for key in form}:
            raise TypeError(f"Column {column!r} holds {layout}, and was given {form}.")
        layout["rows"] += len(values)
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        self._hashers.setdefault(column, xxhash.xxh3_128()).update(data)
        with (self._folder / f"{column}.bin").open("ab") as file:
            file.write(data)

    def add_ragged(self, column: str, values: NDArray[Any], lengths: ArrayLike) -> None:
        """Append records that have been concatenated along their first axis."""
        if column not in self._layouts:
            self.add(f"{column}.offsets", np.zeros(1, np.int64))
        before = self._layouts.get(column, {}).get("rows", 0)
        self.add(f"{column}.offsets", before + np.cumsum(lengths, dtype=np.int64))
        self.add(column, values)

    def add_arrays(self, column: str, arrays: Sequence[NDArray[Any]]) -> None:
        self.add_ragged(column, np.concatenate(arrays), [len(array) for array in arrays])

    def add_text(self, column: str, texts: Sequence[str]) -> None:
        encoded = [text.encode() for text in texts]
        values = np.frombuffer(b"".join(encoded), np.uint8)
        self.add_ragged(column, values, [len(text) for text in encoded])

    def finish(self) -> None:
        content = {column: hasher.hexdigest() for column, hasher in self._hashers.items()}
        index = {"columns": self._layouts, "fingerprint": digest(content), "facts": self.facts}
        (self._folder / _INDEX).write_text(json.dumps(index), encoding="utf-8")


class Store:
    """A finished store. It pickles as its path, so workers share its pages."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            index = json.loads((folder / _INDEX).read_text(encoding="utf-8"))
            self._columns = {
                column: self._map(column, **layout) for column, layout in index["columns"].items()
            }
        except (OSError, ValueError) as error:
            raise DataError(
                f"The cache {folder} is damaged ({error}). Delete that folder to rebuild it."
            ) from error
        self.fingerprint: str = index["fingerprint"]
        self.facts: dict[str, Any] = index["facts"]

    def _map(self, column: str, dtype: str, row_shape: list[int], rows: int) -> NDArray[Any]:
        shape = (rows, *row_shape)
        if 0 in shape:  # an empty file cannot be mapped
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(self.folder / f"{column}.bin", dtype, "r", shape=shape))

    def __reduce__(self) -> tuple[type["Store"], tuple[Path]]:
        return Store, (self.folder,)

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def __getitem__(self, column: str) -> NDArray[Any]:
        """Return all of a column's values, read-only."""
        return self._columns[column]

    def offsets(self, column: str) -> NDArray[np.int64]:
        return self._columns[f"{column}.offsets"]

    def lengths(self, column: str) -> NDArray[np.int32]:
        offsets = self.offsets(column)
        lengths = np.empty(len(offsets) - 1, np.int32)
        np.subtract(offsets[1:], offsets[:-1], out=lengths, casting="unsafe")
        return lengths

    def row(self, column: str, index: int) -> NDArray[Any]:
        offsets = self.offsets(column)
        return self._columns[column][offsets[index] : offsets[index + 1]]

    def text(self, column: str, index: int) -> str:
        return self.row(column, index).tobytes().decode()


def cached_store(
    kind: str,
    *,
    sources: Iterable[Path],
    options: Mapping[str, Any],
    pack: Callable[[StoreWriter], None],
    cache_dir: PathLike | None,
) -> Store:
    """Return the store that ``pack`` writes, packing only if the cache lacks it."""

    def build(folder: Path) -> None:
        writer = StoreWriter(folder)
        pack(writer)
        writer.finish()

    return Store(
        cached_folder(kind, sources=sources, options=options, build=build, cache_dir=cache_dir)
    )
