"""Targets with one label a sequence."""

import math
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.proteins import classes as naming
from evenfeed.datamodules.proteins.residues import MissingLabelError, RecordError, as_text
from evenfeed.datamodules.proteins.target import Batch, Selection
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage import numbers
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import Store, StoreWriter
from evenfeed.errors import DataError
from evenfeed.samplers.plan import Indices

_NUMBER_FIELDS = ("score", "dms_score", "fitness", "value", "y")
_CLASS_FIELDS = ("class", "category", "y")
_LARGEST_NUMBER = float(np.finfo(np.float32).max)
_MAX_CLASS_NUMBER = 1_000_000
_ENOUGH_TO_JUDGE = 50


def _single(label: Any) -> Any:
    """Return the one value of a list or array, as TAPE wraps its scores."""
    if isinstance(label, str | float):
        return label
    try:
        return as_text((label if type(label) is np.ndarray else np.asarray(label)).item())
    except ValueError:
        raise RecordError(f"the label {str(label)[:40]} is not one value. Correct it") from None


def _as_it_looks(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".")


@dataclass(frozen=True)
class PerSequence(naming.Labelled):
    """A number (batches of float32 ``[B, 1]``) or a class (int64 ``[B]``).

    With ``dtype=str`` labels are class names. With an integer ``dtype`` whole numbers are class
    indices, below ``num_classes`` if that is given, and other labels are names. ``classes``
    fixes the names and their order.
    """

    field: str
    dtype: type = np.float32
    num_classes: int | None = None
    classes: tuple[str, ...] = ()

    @cached_property
    def label_fields(self) -> Sequence[str]:
        usual = _CLASS_FIELDS if self.has_classes else _NUMBER_FIELDS
        return tuple(dict.fromkeys((self.field, *naming.USUAL_LABEL_FIELDS, *usual)))

    @cached_property
    def has_classes(self) -> bool:
        return not np.issubdtype(self.dtype, np.floating)

    @cached_property
    def _stated(self) -> dict[str, int]:
        return naming.spellings(self.classes, numbered=True)

    def parse(self, record: Record, length: int) -> float | str:
        label = _single(naming.first_label(record, self.label_fields))
        if label is None or label != label:
            raise MissingLabelError
        return self._class(str(label).strip()) if self.has_classes else self._number(label)

    def _number(self, label: Any) -> float:
        value = label
        if isinstance(label, str):
            text = label.removeprefix("[").removesuffix("]").strip()
            if text.lower() in numbers.MISSING:
                raise MissingLabelError
            if "," in text and (numbers.reads_either_way(text) or text != label):
                raise RecordError(f"the comma in {label[:40]!r} is ambiguous. Use a decimal point")
            try:
                value = numbers.parse_number(text)
            except ValueError:
                value = math.nan
        if not isinstance(value, int | float) or not abs(value) <= _LARGEST_NUMBER:
            raise RecordError(f"the label {str(label)[:40]!r} is not one finite number. Correct it")
        return float(value)

    def _class(self, name: str) -> str:
        if self.classes:
            index = self._stated.get(name, self._stated.get(name.lower()))
            if index is None:
                raise RecordError(f"the label {name[:40]!r} is not among data.classes. Correct it")
            return self.classes[index]
        number = None if self.dtype is str else naming.whole_number(name)
        if number is None:
            return name
        if not 0 <= number < (limit := self.num_classes or _MAX_CLASS_NUMBER):
            raise RecordError(f"the label {name} is no class from 0 to {limit - 1}. Correct it")
        return str(number)

    def review(self, parsed: list[Any]) -> list[str]:
        if not self.has_classes:
            return []
        names = set(parsed)
        remarks = [
            f"The label {name!r} is taken as a class. Leave a missing label empty."
            for name in sorted(names)
            if name.lower() in numbers.MISSING
        ]
        if len(parsed) >= _ENOUGH_TO_JUDGE and len(names) > 0.9 * len(parsed):
            remarks.append("Nearly every label is a class of its own. Is this a regression task?")
        return remarks

    def learn_classes(self, names: Collection[str]) -> tuple[str, ...]:
        if self.classes:
            return self.classes
        indices = [at for name in names if (at := naming.whole_number(name)) is not None]
        if self.dtype is not str and len(indices) == len(names):
            return tuple(map(str, range(self.num_classes or max(indices) + 1)))
        ordered = naming.in_natural_order(names)
        first: dict[str, str] = {}
        for name in ordered:
            if (other := first.setdefault(_as_it_looks(name), name)) != name:
                raise DataError(
                    f"The classes {other!a} and {name!a} differ only in letter case, spaces or "
                    "the like. Spell them alike, or list the real classes in data.classes."
                )
        return ordered

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        if self.has_classes:
            codes = naming.class_codes(writer, parsed)
            writer.add("labels", np.array([codes[name] for name in parsed], np.int32))
        else:
            writer.add("labels", np.array(parsed, np.float32)[:, None])

    def values(self, store: Store, rows: Indices) -> NDArray[Any]:
        labels = store["labels"].take(rows, 0)
        return self.lookup(store).take(labels) if self.has_classes else labels

    def fill(self, batch: Batch, selection: Selection) -> None:
        batch["targets"] = torch.from_numpy(self.values(selection.store, selection.rows))

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        return *super().item(batch, selection)[:2], batch["targets"].item()

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        batch = super().collate(items, vocabulary)
        if not self.has_classes:
            batch["targets"] = batch["targets"].float()[:, None]
        return batch

    def schema(self, store: Store) -> dict[str, Any]:
        if self.has_classes:
            return {"classes": list(self.classes_for(store))}
        return label_scale(store["labels"])

    def summary(self, store: Store, rows: Indices) -> Mapping[str, int] | NDArray[np.floating]:
        values = self.values(store, rows)
        if not self.has_classes:
            return np.ravel(values)
        names = self.classes_for(store)
        counts = np.bincount(values[values >= 0]).tolist()
        return {names[at]: count for at, count in enumerate(counts) if count}


def label_scale(labels: NDArray[np.floating]) -> dict[str, float]:
    mean, std = labels.mean(dtype=np.float64), labels.std(dtype=np.float64)
    return {"label_mean": float(mean), "label_std": float(std)}
