"""Class names: each store numbers its own, and a target maps them to those of the model."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.proteins.residues import MissingLabelError, as_text
from evenfeed.datamodules.proteins.target import IGNORE_INDEX, Target
from evenfeed.datamodules.storage.lines import read_lines
from evenfeed.datamodules.storage.paths import PathLike, existing, format_suffix
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import Store, StoreWriter
from evenfeed.datamodules.storage.tables import TABLE_SUFFIXES, Table
from evenfeed.errors import ConfigError, DataError

USUAL_LABEL_FIELDS = ("label", "labels", "target", "targets")

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,8})(\.0)?")


def first_label(record: Record, fields: Sequence[str]) -> Any:
    """Return the first of the fields that the record has, unless it is empty."""
    for name in fields:
        if name in record:
            value = as_text(record[name])
            if value is None or (isinstance(value, str) and not value):
                break
            return value
    raise MissingLabelError(f"it has no {fields[0]!r}. Add the label or remove the record")


def whole_number(name: str) -> int | None:
    """Return the number that is written as 12 or 12.0; 0012 is a name."""
    match = _WHOLE_NUMBER.fullmatch(name)
    return int(match[1]) if match else None


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort a.2 before a.10. Where both 1 and 1.0 occur, they are one class."""
    distinct = set(names)
    kept = [n for n in distinct if not (n.endswith(".0") and str(whole_number(n)) in distinct)]

    def key(name: str) -> tuple[list[Any], str]:
        parts = re.split(r"(\d{1,18})", name)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], name

    return tuple(sorted(kept, key=key))


def spellings(classes: Sequence[str], *, numbered: bool) -> dict[str, int]:
    """Return the index of each way to write a class; if ``numbered``, the index is one too."""
    indices: dict[str, int] = {}
    numbers = [whole_number(name) for name in classes]
    if numbered and all(number is None for number in numbers):
        numbers = list(range(len(classes)))
    for index, (name, number) in enumerate(zip(classes, numbers, strict=True)):
        ways = [name.lower(), name.upper(), name.capitalize()]
        indices |= dict.fromkeys(ways + [f"{number}", f"{number}.0"] * (number is not None), index)
    return indices | {name: index for index, name in enumerate(classes)}


def stated_classes(classes: Sequence[Any] | PathLike) -> tuple[str, ...]:
    """Return the names of a list, of a file with one a line, or of a table of number and name."""
    if isinstance(classes, Sequence) and not isinstance(classes, str):
        names = tuple(str(name) for name in classes)
    elif format_suffix(path := existing(classes)) in TABLE_SUFFIXES:
        names = _numbered_names(path)
    else:
        names = tuple(filter(None, map(str.strip, read_lines(path))))
    if len(names) < 2 or len(set(names)) < len(names):
        raise ConfigError("data.classes must name two classes or more, each of them once.")
    return names


def _numbered_names(path: Path) -> tuple[str, ...]:
    table = Table(path, expected=())
    rows = [table.columns, *(cells for _, cells in table)]
    names = {whole_number(cells[0]): cells[-1] for cells in rows}
    names.pop(None, None)
    if len(table.columns) != 2 or set(names) != set(range(len(names))):
        raise DataError(f"{path} must have two columns: the numbers from 0 up, and their names.")
    return tuple(names[number] for number in range(len(names)))


def class_codes(writer: StoreWriter, names: Iterable[str]) -> dict[str, int]:
    """Return the store's number for each name, numbering those that are new."""
    codes: dict[str, int] = writer.facts.setdefault("class_codes", {})
    if new := sorted(set(names) - codes.keys()):
        codes |= {name: code for code, name in enumerate(new, len(codes))}
        writer.add_text("class_names", new)  # so that the fingerprint covers them
    return codes


def stored_classes(store: Store) -> list[str]:
    return list(store.facts.get("class_codes", {}))


@dataclass(frozen=True)
class Labelled(Target):
    """A target whose labels are numbers or named classes."""

    #: The model's classes, once a DataModule has settled them. They do not shape the store.
    model_classes: tuple[str, ...] = field(default=(), kw_only=True, repr=False)

    @property
    def has_classes(self) -> bool:
        return True

    def review(self, parsed: list[Any]) -> list[str]:
        """Return remarks on the first labels of a file, or raise ``RecordError``."""
        return []

    def learn_classes(self, names: Collection[str]) -> tuple[str, ...]:
        """Return the model's classes, given every name that the data holds."""
        raise NotImplementedError

    def _spellings(self, classes: tuple[str, ...], store: Store) -> dict[str, int]:
        return spellings(classes, numbered=False)

    def classes_for(self, store: Store) -> tuple[str, ...]:
        return self.model_classes or self.learn_classes(stored_classes(store))

    @cached_property
    def _lookups(self) -> dict[Path, NDArray[np.int64]]:
        return {}

    def lookup(self, store: Store) -> NDArray[np.int64]:
        """Return the model's index of each of a store's codes, or -1; -1 itself stays -1."""
        if store.folder not in self._lookups:
            indices = self._spellings(self.classes_for(store), store)
            found = [
                indices.get(name, indices.get(name.lower(), IGNORE_INDEX))
                for name in stored_classes(store)
            ]
            self._lookups[store.folder] = np.array([*found, IGNORE_INDEX], np.int64)
        return self._lookups[store.folder]
