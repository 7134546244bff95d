"""What happens to a split's classes that the training set or the model lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenfeed.datamodules.proteins.classes import Labelled, stored_classes
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.residue_labels import PerResidue
from evenfeed.datamodules.proteins.residues import RecordError
from evenfeed.errors import DataError


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:5]) + ", ..." * (len(names) > 5)


def _no_shared_class(dataset: ProteinDataset, known: Sequence[str], owner: str) -> DataError:
    return DataError(
        f"{', '.join(dataset.files)} has the classes {_listed(stored_classes(dataset.store))}, "
        f"but {owner} has {_listed(known)}. Spell them alike or, where one side uses numbers, "
        "train with data.classes listing the names in that order."
    )


def unknown_class_notes(dataset: ProteinDataset, target: Labelled, *, strict: bool) -> list[str]:
    """Tell of labels that a checkpoint's model has no output for. Their target is -1."""
    store, source = dataset.store, ", ".join(dataset.files)
    is_known = target.lookup(store)[:-1] >= 0
    if not is_known.any():
        raise _no_shared_class(dataset, target.model_classes, "the model")
    try:
        notes = target.three_state_remarks(store) if isinstance(target, PerResidue) else []
    except RecordError as error:
        raise DataError(f"{source}: {error}.") from None
    if is_known.all():
        return notes
    rows = dataset.store_rows(np.arange(len(dataset)))
    if isinstance(target, PerResidue):
        count = target.code_counts(store, rows)[~is_known].sum()
        unit, outcome = "residue(s)", "were left out of the scores"
    else:
        count = np.count_nonzero(~is_known[store["labels"][rows]])
        unit, outcome = "record(s)", "count as errors"
    unknown = [name for name, ok in zip(stored_classes(store), is_known, strict=True) if not ok]
    problem = f"{count:,} {unit} have classes that the model lacks ({_listed(unknown)})"
    if count and (strict or dataset.training):
        raise DataError(f"{source}: {problem}. Remove them, or start a new run with weights=.")
    return [*notes, f"{problem} and {outcome}."] if count else notes


def untrained_class_notes(dataset: ProteinDataset, training: Any) -> list[str]:
    own, trained = (split.labels() for split in (dataset, training))
    if not isinstance(own, dict) or not isinstance(trained, dict):
        return []
    known = [name for name, count in trained.items() if count]
    unseen = {name: count for name, count in own.items() if count and not trained.get(name)}
    if not unseen:
        return []
    names = [stored_classes(split.store) for split in (dataset, training)]
    if sum(unseen.values()) == sum(own.values()) and not set(names[0]) & set(names[1]):
        raise _no_shared_class(dataset, known, "the training set")
    return [
        f"{sum(unseen.values()):,} label(s) are of classes that train lacks "
        f"({_listed(list(unseen))}). They are scored, though the model cannot have learnt them."
    ]
