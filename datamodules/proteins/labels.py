"""Targets with one label a sequence or one label a residue."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.proteins import kernels
from evenfeed.datamodules.proteins.residues import RecordError, as_text
from evenfeed.datamodules.proteins.target import IGNORE_INDEX, Batch, Selection, Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import Store, StoreWriter
from evenfeed.samplers.plan import Indices

_USUAL_FIELDS = ("label", "labels", "target", "targets")
_UNKNOWN_LABEL = -2


def _label(record: Record, fields: Sequence[str]) -> Any:
    for field in fields:
        value = as_text(record.get(field))
        if value is not None and not (isinstance(value, str) and not value):
            return value
    raise RecordError(f"it has no {fields[0]!r}. Add the label or remove the record")


@dataclass(frozen=True)
class PerSequence(Target):
    """A number (batches of float32 ``[B, 1]``) or a class index (int64 ``[B]``)."""

    field: str
    dtype: type = np.float32
    num_classes: int | None = None

    @cached_property
    def label_fields(self) -> Sequence[str]:
        return (self.field, *_USUAL_FIELDS)

    @cached_property
    def _is_class(self) -> bool:
        return np.issubdtype(self.dtype, np.integer)

    def parse(self, record: Record, length: int) -> float:
        label = _label(record, self.label_fields)
        try:
            value = float(np.asarray(label).item())
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise RecordError(f"the label {label!r} is not one finite number. Correct it")
        if self._is_class and (value % 1 or not 0 <= value < (self.num_classes or math.inf)):
            raise RecordError(f"the label {label!r} is not one of the class numbers. Correct it")
        return value

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        values = np.array(parsed, np.int64 if self._is_class else np.float32)
        writer.add("labels", values if self._is_class else values[:, None])

    def fill(self, batch: Batch, selection: Selection) -> None:
        batch["targets"] = torch.from_numpy(selection.store["labels"].take(selection.rows, 0))

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        return *super().item(batch, selection)[:2], batch["targets"].item()

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        batch = super().collate(items, vocabulary)
        return batch if self._is_class else {**batch, "targets": batch["targets"].float()[:, None]}

    def schema(self, store: Store) -> dict[str, Any]:
        labels = store["labels"]
        if not self._is_class:
            return {"label_mean": float(labels.mean()), "label_std": float(labels.std())}
        return {"classes": [str(index) for index in range(self.num_classes or labels.max() + 1)]}

    def summary(self, store: Store, rows: Indices) -> Mapping[str, int] | NDArray[np.floating]:
        labels = store["labels"][rows]
        if not self._is_class:
            return np.ravel(labels)
        return {str(at): int(count) for at, count in enumerate(np.bincount(labels)) if count}


@dataclass(frozen=True)
class PerResidue(Target):
    """A class for each residue: int64 ``[B, L+2]``, -1 on cls, sep and padding.

    Files may hold class indices, or text with one letter of ``classes`` or one digit a residue.
    ``aliases`` pairs further letters with their class.
    """

    field: str
    classes: str
    aliases: tuple[tuple[str, str], ...] = ()
    other_fields: tuple[str, ...] = ()
    #: Ignore residues whose ``valid_mask`` is 0.
    valid_mask: bool = False

    @cached_property
    def label_fields(self) -> Sequence[str]:
        return (self.field, *_USUAL_FIELDS, *self.other_fields)

    @cached_property
    def _table(self) -> NDArray[np.int8]:
        table = np.full(256, _UNKNOWN_LABEL, np.int8)
        for index, letter in enumerate(self.classes):
            letters = letter + "".join(alias for alias, name in self.aliases if name == letter)
            table[list((letters + letters.lower() + str(index)[:1] * (index < 10)).encode())] = (
                index
            )
        return table

    def parse(self, record: Record, length: int) -> NDArray[np.int8]:
        label = _label(record, self.label_fields)
        values = _per_residue(label, length, "labels")
        if isinstance(label, str):
            labels = self._table[values]
        else:
            known = (values >= IGNORE_INDEX) & (values < len(self.classes)) & (values % 1 == 0)
            labels = np.where(known, values, _UNKNOWN_LABEL).astype(np.int8)
        if labels.min() == _UNKNOWN_LABEL:
            at = int(labels.argmin())
            found = chr(values[at]) if isinstance(label, str) else values[at].item()
            raise RecordError(
                f"residue {at + 1} has the label {found!r}. Use the letters {self.classes} or "
                f"the numbers 0 to {len(self.classes) - 1}"
            )
        if self.valid_mask:
            labels[~residue_mask(record, length)] = IGNORE_INDEX
        return labels

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        writer.add("labels", np.concatenate(parsed))

    def fill(self, batch: Batch, selection: Selection) -> None:
        labels = kernels.pad_labels(selection.store["labels"], selection.starts, selection.lengths)
        batch["targets"] = torch.from_numpy(labels)

    def schema(self, store: Store) -> dict[str, Any]:
        return {"classes": list(self.classes)}

    def summary(self, store: Store, rows: Indices) -> Mapping[str, int]:
        chosen = np.zeros(len(store.offsets("residues")) - 1, bool)
        chosen[rows] = True
        labels = store["labels"][np.repeat(chosen, store.lengths("residues"))]
        counts = np.bincount(labels[labels >= 0], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))


def residue_mask(record: Record, length: int) -> NDArray[np.bool_]:
    """Return a record's ``valid_mask``, from numbers or from text of 0 and 1."""
    mask = _label(record, ["valid_mask"])
    values = _per_residue(mask, length, "mask values")
    values = values - ord("0") if isinstance(mask, str) else values
    if not ((values == 0) | (values == 1)).all():
        raise RecordError("its valid_mask holds something other than 0 and 1. Correct it")
    return values.astype(bool)


def _per_residue(label: Any, length: int, what: str) -> NDArray[Any]:
    """Return text as its bytes and anything else as numbers, one for each residue."""
    if isinstance(label, str):
        values = np.frombuffer("".join(label.split()).encode("ascii", "replace"), np.uint8)
    else:
        try:
            values = np.asarray(label, np.float32)
        except (TypeError, ValueError):
            raise RecordError(f"its {what} are neither text nor numbers. Correct them") from None
    if values.shape != (length,):
        raise RecordError(
            f"it has {length} residues but {values.size} {what}. Give one for each residue"
        )
    return values
