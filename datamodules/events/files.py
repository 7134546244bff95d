"""One event file: what its metadata says, and the decoding of its row groups."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from evenfeed.datamodules.events import columns
from evenfeed.datamodules.events.columns import Column
from evenfeed.datamodules.events.config import DataConfig
from evenfeed.datamodules.events.formats import Reader, open_reader
from evenfeed.datamodules.storage.cache import cached_folder
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import DataError, EvenfeedError
from evenfeed.samplers.plan import Indices

_PROBES = 32
_PROBE_BYTES = 128 * 1024


def remembered(
    kind: str,
    paths: Iterable[str],
    options: Mapping[str, Any],
    compute: Callable[[], Any],
    cache_dir: PathLike | None,
) -> Any:
    """Return JSON-like data that is computed once for these files and options."""

    def build(folder: Path) -> None:
        (folder / "value.json").write_text(json.dumps(compute()), encoding="utf-8")

    folder = cached_folder(
        kind, sources=map(Path, paths), options=options, build=build, cache_dir=cache_dir
    )
    return json.loads((folder / "value.json").read_text(encoding="utf-8"))


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Each format's library has its own errors for a damaged file, and none names it."""
    try:
        yield
    except EvenfeedError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise DataError(
            f"{path} is truncated, damaged or not what its suffix says ({type(error).__name__}: "
            f"{cause}). Copy it again, or take it off the list."
        ) from error


def column_names(path: str, tree: str | None = None) -> list[str]:
    with naming(path), closing(open_reader(Path(path), tree)) as reader:
        return reader.names()


@dataclass(eq=False, kw_only=True)
class EventFile:
    path: str
    #: Where it is read: the file itself, or a staged copy.
    location: str
    #: Of its size and evenly spread stretches of its bytes, which for 4 MiB are all of them.
    digest: str
    bounds: Indices
    #: Of the wanted columns, those that it has.
    types: dict[str, str]

    @classmethod
    def survey(
        cls, path: str, wanted: Sequence[str], config: DataConfig, cache_dir: PathLike | None
    ) -> "EventFile":
        stored = {name: config.stored_name(name) for name in wanted}

        def compute() -> dict[str, Any]:
            with naming(path), closing(open_reader(Path(path), config.tree)) as reader:
                known = set(reader.names())
                present = [name for name in stored.values() if name in known]
                empty = reader.empty(present)
                return {
                    "digest": _probed_digest(Path(path)),
                    "bounds": reader.bounds(present) if present else [0],
                    "types": {
                        k: columns.describe(empty[v]) for k, v in stored.items() if v in known
                    },
                }

        options = {"columns": stored, "tree": config.tree}
        found = remembered("event-file", [path], options, compute, cache_dir)
        return cls(path=path, location=path, **{**found, "bounds": np.array(found["bounds"])})

    @property
    def num_rows(self) -> int:
        return int(self.bounds[-1])

    def open(self, config: DataConfig) -> Reader:
        with naming(self.path):
            return open_reader(Path(self.location), config.tree)

    def decode(
        self, reader: Reader, names: Sequence[str], row_groups: Sequence[int], config: DataConfig
    ) -> dict[str, Column]:
        stored = {name: config.stored_name(name) for name in names}
        if not stored:
            return {}
        with naming(self.path):
            found = reader.read(list(stored.values()), self.bounds.tolist(), row_groups)
        expected = sum(self.bounds[at + 1] - self.bounds[at] for at in row_groups)
        if any(len(column) != expected for column in found.values()):
            raise DataError(f"{self.path} has changed since its rows were counted. Start again.")
        return {name: found[stored[name]] for name in names}


def _probed_digest(path: Path) -> str:
    size = path.stat().st_size
    hasher = xxhash.xxh3_128(str(size).encode())
    last = max(size - _PROBE_BYTES, 0)
    probes = min(-(-size // _PROBE_BYTES), _PROBES)
    with path.open("rb") as file:
        for probe in range(probes):
            file.seek(probe * last // max(probes - 1, 1))
            hasher.update(file.read(_PROBE_BYTES))
    return hasher.hexdigest()
