"""Targets with one label a residue."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.proteins import classes as naming
from evenfeed.datamodules.proteins import kernels
from evenfeed.datamodules.proteins.residues import MissingLabelError, RecordError
from evenfeed.datamodules.proteins.target import IGNORE_INDEX, Batch, Selection
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import Store, StoreWriter
from evenfeed.errors import DataError
from evenfeed.samplers.plan import Indices

THREE_STATES, EIGHT_STATES = tuple("HEC"), tuple("GHIBESTC")
MAX_CLASSES = 1000

_IGNORED = ("-1", "-100", "-1.0", "-100.0")
_LIST_MARKS = re.compile(r"[\s,;\[\]'\"]+")
_MASK_VALUES = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "-": 0, "+": 1}
_UNKNOWN = -2
# A fifth of all residues is in G, I, B, S or T.
_SURELY_THREE_STATES = 1000


def _tokens(label: Any, length: int, what: str) -> Sequence[str]:
    """Return one token a residue: text if each is one character, else a list."""
    tokens: Sequence[str]
    if not isinstance(label, str):
        values = label.tolist() if isinstance(label, np.ndarray) else label
        tokens = list(map(str, values)) if isinstance(values, list | tuple) else str(values)
    elif any(mark in label for mark in ",;["):
        tokens = [token for token in _LIST_MARKS.split(label) if token]
    else:
        words = label.split()
        tokens = "".join(words)
        if len(tokens) != length and len(words) > 1:
            tokens = words
    if len(tokens) != length:
        raise RecordError(
            f"it has {length} residues but {len(tokens)} {what}. Give one for each residue"
        )
    return tokens


def _numbers(label: Any, length: int) -> NDArray[Any] | None:
    """Return the label if it is an array of as many numbers as residues, as in TAPE's files."""
    is_numeric = type(label) is np.ndarray and label.dtype.kind in "biuf"
    return label if is_numeric and label.shape == (length,) else None


def _has_mask(record: Record) -> bool:
    mask = record.get("valid_mask")
    return bool(mask) if isinstance(mask, str) else mask is not None


def residue_mask(record: Record, length: int) -> NDArray[np.bool_]:
    """Return a record's ``valid_mask``, from numbers or from text of 0 and 1."""
    try:
        mask = naming.first_label(record, ["valid_mask"])
    except MissingLabelError:
        raise RecordError("it has no valid_mask. Add one, or do without masks") from None
    values = _numbers(mask, length)
    if values is None:
        tokens = _tokens(mask, length, "mask values")
        if isinstance(tokens, str) and not tokens.strip("01"):
            return np.frombuffer(tokens.encode(), np.uint8) == ord("1")
        values = np.array([_MASK_VALUES.get(token.lower(), _UNKNOWN) for token in tokens])
    valid: NDArray[np.bool_] = values == 1
    if np.count_nonzero(valid) != np.count_nonzero(values):
        raise RecordError("its valid_mask holds something other than 0 and 1. Correct it")
    return valid


def _three_state_remarks(states: Collection[str], num_residues: int) -> list[str]:
    """Judge the states that a file holds, where eight are expected."""
    remedy = "Use labels in eight states, or a three-state model (data.num_classes=3)"
    if set(states) <= set(EIGHT_STATES[:3]) and set(states) != {"H"}:
        raise RecordError(f"its labels are only 0, 1 and 2, which mean G, H and I here. {remedy}")
    if not set(states) <= set(THREE_STATES):
        return []
    if num_residues >= _SURELY_THREE_STATES:
        raise RecordError(f"its labels are only H, E and C, which are three states. {remedy}")
    return [f"Its labels are only H, E and C, which may be three states. {remedy}."]


@dataclass(frozen=True)
class PerResidue(naming.Labelled):
    """A class for each residue: int64 ``[B, L+2]``, -1 on cls, sep and padding.

    Files hold one character a residue, or names or numbers with spaces or commas between them.
    With ``classes``, a number is an index into them, and ``aliases`` pairs further letters with
    their class. Without, the classes are the labels that occur.
    """

    field: str
    classes: Sequence[str] = ()
    aliases: tuple[tuple[str, str], ...] = ()
    other_fields: tuple[str, ...] = ()
    #: Ignore residues whose ``valid_mask`` is 0; with None, in those records that have one.
    valid_mask: bool | None = False

    @cached_property
    def label_fields(self) -> Sequence[str]:
        return tuple(dict.fromkeys((self.field, *naming.USUAL_LABEL_FIELDS, *self.other_fields)))

    @cached_property
    def _indices(self) -> dict[str, int]:
        indices = naming.spellings(self.classes, numbered=True)
        for alias, name in self.aliases:
            indices |= dict.fromkeys((alias, alias.lower()), indices[name])
        return dict.fromkeys(_IGNORED, IGNORE_INDEX) | indices

    @cached_property
    def _table(self) -> NDArray[np.int16]:
        return np.array([self._indices.get(chr(at), _UNKNOWN) for at in range(128)], np.int16)

    @cached_property
    def _numbers_are_indices(self) -> bool:
        return all(self._indices.get(str(at)) == at for at in range(len(self.classes)))

    @cached_property
    def _dtype(self) -> type[np.signedinteger]:
        return np.int8 if 0 < len(self.classes) < 128 else np.int16

    def parse(self, record: Record, length: int) -> Any:
        """Return indices into ``classes`` or, without them, the tokens."""
        label = naming.first_label(record, self.label_fields)
        has_mask = self.valid_mask is None and _has_mask(record)
        mask = residue_mask(record, length) if self.valid_mask or has_mask else None
        if not self.classes:
            tokens = _tokens(label, length, "labels")
            if mask is None:
                return tokens
            return [t if valid else _IGNORED[0] for t, valid in zip(tokens, mask, strict=True)]
        indices = self._class_indices(label, length)
        if mask is not None:
            indices[~mask] = IGNORE_INDEX
        if indices.min() == _UNKNOWN:
            at = int(indices.argmin())
            raise RecordError(
                f"residue {at + 1} has the label {_tokens(label, length, 'labels')[at][:20]!r}. "
                f"Use {', '.join(self.classes[:20])} or the numbers 0 to {len(self.classes) - 1}"
            )
        return indices

    def _class_indices(self, label: Any, length: int) -> NDArray[np.signedinteger]:
        values = _numbers(label, length) if self._numbers_are_indices else None
        if values is not None and values.min() >= IGNORE_INDEX and values.max() < len(self.classes):
            indices = values.astype(self._dtype)
            if values.dtype.kind != "f" or (indices == values).all():
                return indices
        tokens = _tokens(label, length, "labels")
        if isinstance(tokens, str) and tokens.isascii():
            return self._table[np.frombuffer(tokens.encode(), np.uint8)].astype(self._dtype)
        return np.array([self._indices.get(token, _UNKNOWN) for token in tokens], self._dtype)

    def review(self, parsed: list[Any]) -> list[str]:
        if tuple(self.classes) != EIGHT_STATES:
            return []
        labels = np.concatenate(parsed)
        states = [EIGHT_STATES[at] for at in np.unique(labels) if at >= 0]
        return _three_state_remarks(states, len(labels))

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        if self.classes:
            writer.add("labels", np.concatenate(parsed))
            return
        codes = naming.class_codes(writer, set().union(*parsed) - set(_IGNORED))
        if len(codes) > MAX_CLASSES:
            raise RecordError(
                f"its residues have more than {MAX_CLASSES:,} different labels. Give classes, "
                "not measurements"
            )
        codes = codes | dict.fromkeys(_IGNORED, IGNORE_INDEX)
        tokens = chain.from_iterable(parsed)
        writer.add("labels", np.fromiter(map(codes.__getitem__, tokens), self._dtype))

    def learn_classes(self, names: Collection[str]) -> tuple[str, ...]:
        if self.classes:
            return tuple(self.classes)
        numbers = {at for name in names if (at := naming.whole_number(name)) is not None}
        letters = {name.upper() for name in names if naming.whole_number(name) is None}
        for states in (THREE_STATES, EIGHT_STATES):
            fits = letters <= set(states) and numbers <= set(range(len(states)))
            mixes_three = states == THREE_STATES and letters and numbers
            if fits and (letters >= set(THREE_STATES) or mixes_three):
                return states
        if letters and numbers:
            raise DataError(
                f"The residue labels mix names and numbers: {', '.join(sorted(names)[:20])}. "
                "List the classes in the order of their numbers, as in data.classes=[i,M,o]."
            )
        return naming.in_natural_order(names)

    def _spellings(self, classes: tuple[str, ...], store: Store) -> dict[str, int]:
        names = {name.upper() for name in naming.stored_classes(store)}
        for states in (THREE_STATES, EIGHT_STATES):
            are_their_numbers = classes == tuple(map(str, range(len(states))))
            if classes == states or (are_their_numbers and names <= {*states, *classes}):
                return naming.spellings(states, numbered=True)
        return naming.spellings(classes, numbered=False)

    def three_state_remarks(self, store: Store) -> list[str]:
        """Judge a store against learnt classes, as ``review`` does against stated ones."""
        if self.classes or self.classes_for(store) not in (EIGHT_STATES, tuple("01234567")):
            return []
        if self.classes_for(store) != EIGHT_STATES and "H" not in naming.stored_classes(store):
            return []
        states = [EIGHT_STATES[at] for at in self.lookup(store) if at >= 0]
        return _three_state_remarks(states, len(store["labels"]))

    def fill(self, batch: Batch, selection: Selection) -> None:
        labels = kernels.pad_labels(selection.store["labels"], selection.starts, selection.lengths)
        if not self.classes:
            labels = self.lookup(selection.store).take(labels)
        batch["targets"] = torch.from_numpy(labels)

    def schema(self, store: Store) -> dict[str, Any]:
        return {"classes": list(self.classes_for(store))}

    def code_counts(self, store: Store, rows: Indices) -> Indices:
        """Return how many residues of some records have each of the store's codes."""
        chosen = np.zeros(len(store.offsets("residues")) - 1, bool)
        chosen[rows] = True
        labels = store["labels"][np.repeat(chosen, store.lengths("residues"))]
        size = len(self.classes or naming.stored_classes(store))
        return np.bincount(labels[labels >= 0], minlength=size)

    def summary(self, store: Store, rows: Indices) -> Mapping[str, int]:
        names, counts = self.classes_for(store), self.code_counts(store, rows)
        indices = range(len(names)) if self.classes else self.lookup(store)[:-1].tolist()
        totals = dict.fromkeys(names, 0)
        for index, count in zip(indices, counts.tolist(), strict=True):
            if index >= 0:
                totals[names[index]] += count
        return totals
