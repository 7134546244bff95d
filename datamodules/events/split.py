"""The rows of a split: which files and row groups hold them, checked and counted once."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from evenfeed.datamodules.events.config import IS_TRAINING, DataConfig
from evenfeed.datamodules.events.files import EventFile, column_names, remembered
from evenfeed.datamodules.events.formats import Reader
from evenfeed.datamodules.events.rows import Rows
from evenfeed.datamodules.storage.paths import PathLike
from evenfeed.errors import DataError, suggestion
from evenfeed.samplers.plan import Indices

#: Small row groups are decoded together up to this many rows, which still fit the CPU's cache.
RUN_ROWS = 2048
_SCAN_ROWS = 32_768
_MAX_CLASSES = 10_000
_ID_COLUMNS = ("id", "jet_id", "event_id")
_Item = TypeVar("_Item")


@dataclass(eq=False, repr=False, kw_only=True)
class Split:
    """Row groups are numbered across the files, and only those with rows of the split."""

    groups: Mapping[str, Sequence[str]]
    config: DataConfig
    role: str
    #: The stretch of each file's rows that belongs to it.
    fractions: tuple[float, float] = (0, 1)
    #: By default, the first of the usual names that every file has.
    id_column: str | None = None
    cache_dir: PathLike | None = None

    def __post_init__(self) -> None:
        config = self.config
        self.selection = (
            config.selection if self.role in ("train", "val") else config.test_selection
        )
        self.weights = config.weights if self.role == "train" else None
        self.labelled = self.role != "predict"
        required = [*config.input_names, *(config.label_names if self.labelled else ())]
        required += self.weights.names if self.weights else []
        ids = [self.id_column] if self.id_column else []
        wanted = self.columns([*required, *config.observers, *(ids or _ID_COLUMNS)])
        paths = [path for paths in self.groups.values() for path in paths]
        self.files = [
            EventFile.survey(path, wanted, config, self.cache_dir)
            for path in _progress(paths, "Checking")
        ]
        self.notes: list[str] = []
        self.observers = self._usable_observers()
        #: The variables that a batch is made from.
        self.names = [*required, *self.observers]
        self._check_columns(self.columns(required))
        self._check_columns(config.columns([*self.observers, *ids]))
        ids += [name for name in _ID_COLUMNS if all(name in file.types for file in self.files)]
        self.id_column = ids[0] if ids else None
        spans = [self._spans(number) for number in range(len(self.files))]
        self.file_of, self._in_file, self._starts, self._stops = np.concatenate(spans).T.copy()
        self.stored_rows: Indices = self._stops - self._starts
        self._count()

    def columns(self, names: Iterable[str]) -> list[str]:
        return self.config.columns([*names, *(self.selection.names if self.selection else ())])

    def row_range(self, file: EventFile) -> tuple[int, int]:
        return int(self.fractions[0] * file.num_rows), int(self.fractions[1] * file.num_rows)

    def identity(self, names: Iterable[str], files: Sequence[EventFile]) -> dict[str, Any]:
        """Return all but the files' content that decides these variables' values."""
        names = [*names, *(self.selection.names if self.selection else ())]
        return {
            "definitions": self.config.definitions(names),
            "columns": [self.config.stored_name(name) for name in self.columns(names)],
            "selection": repr(self.selection),
            "tree": self.config.tree,
            "files": [
                (file.bounds.tolist(), self.row_range(file), self._constants(file))
                for file in files
            ],
        }

    def read(self, reader: Reader, names: Sequence[str], row_groups: Sequence[int]) -> Rows:
        """Decode columns of row groups of one file, in rising order; return the selected rows."""
        file, chosen = self.files[self.file_of[row_groups[0]]], list(row_groups)
        in_file = self._in_file[chosen].tolist()
        numbers = np.concatenate([np.arange(*file.bounds[at : at + 2]) for at in in_file])
        rows = Rows(
            path=file.path,
            config=self.config,
            stored=file.decode(reader, names, in_file, self.config),
            constants=self._constants(file),
            numbers=numbers,
        )
        start, stop = self.row_range(file)
        rows = rows.take(np.flatnonzero((numbers >= start) & (numbers < stop)))
        if self.selection:
            rows = rows.take(np.flatnonzero(rows.scalars(self.selection, missing=0)))
        return rows

    def row_groups_of(self, rows: Rows, row_groups: Sequence[int]) -> Indices:
        """Return the place in ``row_groups`` of each row that was read from them."""
        return np.searchsorted(self._stops[list(row_groups)], rows.numbers, side="right")

    def scan(
        self, names: Iterable[str], *, files: Iterable[int] | None = None, fraction: float = 1
    ) -> Iterator[tuple[list[int], Rows]]:
        """Yield row groups with their rows, for the first ``fraction`` of each file's part."""
        wanted = self.columns(names)
        for number in _progress(range(len(self.files)), "Reading") if files is None else files:
            file = self.files[number]
            start, stop = self.row_range(file)
            stop = start + max(int((stop - start) * fraction), 1)
            own = np.arange(*np.searchsorted(self.file_of, [number, number + 1]))
            own = own[self._starts[own] < stop]
            with closing(file.open(self.config)) as reader:
                for run in self.runs(own.tolist(), _SCAN_ROWS):
                    rows = self.read(reader, wanted, run)
                    if len(rows := rows.take(np.flatnonzero(rows.numbers < stop))):
                        yield run, rows

    def runs(self, row_groups: Iterable[int], limit: int = RUN_ROWS) -> Iterator[list[int]]:
        """Join row groups of one file, up to ``limit`` rows."""
        run: list[int] = []
        rows = 0
        for row_group in row_groups:
            size = self.stored_rows[row_group]
            if run and (rows + size > limit or self.file_of[row_group] != self.file_of[run[0]]):
                yield run
                run, rows = [], 0
            run.append(row_group)
            rows += size
        if run:
            yield run

    def _constants(self, file: EventFile) -> dict[str, Any]:
        return {**self.config.constants(file.path), IS_TRAINING: self.role == "train"}

    def _spans(self, number: int) -> Indices:
        bounds = np.clip(self.files[number].bounds, *self.row_range(self.files[number]))
        filled = np.flatnonzero(np.diff(bounds))
        return np.stack(
            [np.full_like(filled, number), filled, bounds[filled], bounds[filled + 1]], 1
        )

    def _usable_observers(self) -> list[str]:
        """weaver reads observers from test files only, so other files may well lack them."""
        known = {name for file in self.files for name in file.types}
        absent = [
            name
            for name in self.config.observers
            if self.role != "test" and not known.issuperset(self.config.columns([name]))
        ]
        if absent:
            self.notes.append(f"No file has the observer(s) {', '.join(absent)}: left out.")
        return [name for name in self.config.observers if name not in absent]

    def _check_columns(self, names: Sequence[str]) -> None:
        for name in names:
            for file in self.files:
                if name not in file.types:
                    raise self._missing(name, file)
            kinds = Counter(file.types[name] for file in self.files if file.num_rows)
            if len(kinds) > 1:
                usual, odd = (
                    next(file for file in self.files if file.num_rows and file.types[name] == kind)
                    for kind, _ in kinds.most_common(2)
                )
                raise DataError(
                    f"{odd.path}: column {name!r} holds {odd.types[name]}, but {usual.types[name]} "
                    f"in {usual.path}. Write the files with the same types."
                )

    def _missing(self, name: str, file: EventFile) -> DataError:
        config = self.config
        remedy = "Check the file and the data YAML (data.config)."
        if self.labelled and name in config.columns(config.label_names):
            remedy += " Give files without labels as data.predict."
        hint = textwrap.shorten(suggestion(name, column_names(file.path, config.tree)), 600)
        return DataError(f"{file.path} has no column {config.stored_name(name)!r}. {remedy} {hint}")

    def _count(self) -> None:
        """Set ``rows``, the selected rows of each row group, and ``class_counts``."""
        names = self.config.label_names if self.labelled else []
        self.rows = self.stored_rows
        self.class_counts: Counter[str] = Counter()
        if names or self.selection:
            counted = [
                self._counted(n, names) for n in _progress(range(len(self.files)), "Counting")
            ]
            self.rows = np.array([rows for file in counted for rows in file["rows"]], np.int64)
            for file in counted:
                self.class_counts.update(file["classes"])
        if empty := [file.path for file in self.files if not file.num_rows]:
            self.notes.append(f"{len(empty)} file(s) have no rows, such as {empty[0]}.")
        total = int(self.stored_rows.sum())
        if self.selection and (dropped := total - int(self.rows.sum())):
            self.notes.append(f"{dropped:,} of {total:,} rows fail {self.selection.text}.")

    def _counted(self, number: int, names: Sequence[str]) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            first, stop = np.searchsorted(self.file_of, [number, number + 1])
            counts = np.zeros(stop - first, np.int64)
            classes: Counter[str] = Counter()
            for run, rows in self.scan(names, files=[number]):
                places = self.row_groups_of(rows, run)
                counts[np.array(run) - first] = np.bincount(places, minlength=len(run))
                classes.update(self._classes_in(rows) if names else {})
            return {"rows": counts.tolist(), "classes": classes}

        file = self.files[number]
        labels = [list(self.config.classes), self.config.custom_labels] if names else None
        options = {**self.identity(names, [file]), "labels": labels}
        return remembered("event-counts", [file.path], options, compute, self.cache_dir)

    def _classes_in(self, rows: Rows) -> dict[str, int]:
        """Count the first label's values, if they are class numbers."""
        values = next(iter(rows.labels().values()))
        if values.ndim != 1 or values.dtype.kind not in "biu" or values.max() >= _MAX_CLASSES:
            return {}
        found, counts = np.unique(values.astype(np.int64), return_counts=True)
        names = list(self.config.classes)
        return {
            names[value] if names else str(value): count
            for value, count in zip(found.tolist(), counts.tolist(), strict=True)
        }


def _progress(files: Sequence[_Item], verb: str) -> Iterable[_Item]:
    return tqdm(files, desc=f"{verb} files", unit="file", delay=5, leave=False, disable=None)
