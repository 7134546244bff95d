"""Contact maps from the coordinates of alpha carbons."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules import registry
from evenfeed.datamodules.proteins import kernels
from evenfeed.datamodules.proteins.classes import first_label
from evenfeed.datamodules.proteins.dataset import ProteinDataset
from evenfeed.datamodules.proteins.published import PublishedDataModule
from evenfeed.datamodules.proteins.residue_labels import residue_mask
from evenfeed.datamodules.proteins.residues import RecordError
from evenfeed.datamodules.proteins.target import Batch, Selection, Target
from evenfeed.datamodules.proteins.vocabulary import Vocabulary
from evenfeed.datamodules.storage.readers import Record
from evenfeed.datamodules.storage.store import StoreWriter

CONTACT_ANGSTROMS = 8.0
MIN_SEPARATION = 6
MAX_MAP_RESIDUES = 6_000
# Neighbours are 3.8 Å apart, so this can only be another unit.
_IMPOSSIBLE_STEP = 100.0


@dataclass(frozen=True)
class _Pairs(Target):
    """Unlabelled input for a model that makes a map."""

    cost_power = 2

    def parse(self, record: Record, length: int) -> Any:
        if length > MAX_MAP_RESIDUES:
            raise RecordError(
                f"it has {length:,} residues, and a map is made of at most {MAX_MAP_RESIDUES:,}. "
                "Divide it into domains"
            )


@dataclass(frozen=True)
class Contacts(_Pairs):
    """``targets`` ``[B, L, L]`` and ``protein_length``, from ``tertiary`` and ``valid_mask``."""

    @property
    def label_fields(self) -> Sequence[str]:
        return ("tertiary",)

    def parse(self, record: Record, length: int) -> NDArray[np.float64]:
        super().parse(record, length)
        points = _coordinates(first_label(record, self.label_fields), length)
        points[~np.isfinite(points).all(1)] = np.nan
        if record.get("valid_mask") is not None:
            points[~residue_mask(record, length)] = np.nan
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
        if np.count_nonzero(steps > _IMPOSSIBLE_STEP) > np.count_nonzero(steps <= _IMPOSSIBLE_STEP):
            raise RecordError(
                f"its neighbouring residues are {np.nanmedian(steps):.0f} apart, not 3.8. Give "
                "the coordinates in ångströms"
            )
        return points

    def write(self, writer: StoreWriter, parsed: list[Any]) -> None:
        writer.add("points", np.concatenate(parsed))

    def fill(self, batch: Batch, selection: Selection) -> None:
        points, starts, lengths = selection.store["points"], selection.starts, selection.lengths
        # Allocated by numpy, which asks for huge pages; numba's arrays fault in page by page.
        maps = np.empty((len(lengths), lengths.max(), lengths.max()), np.int64)
        kernels.contact_maps(points, starts, lengths, CONTACT_ANGSTROMS, MIN_SEPARATION, maps)
        batch["targets"] = torch.from_numpy(maps)
        batch["protein_length"] = torch.from_numpy(lengths)

    def item(self, batch: Batch, selection: Selection) -> tuple[Any, ...]:
        return *super().item(batch, selection)[:3], int(batch["protein_length"])

    def collate(self, items: Sequence[tuple[Any, ...]], vocabulary: Vocabulary) -> Batch:
        lengths = torch.tensor([item[3] for item in items])
        return {**super().collate(items, vocabulary), "protein_length": lengths}

    def for_prediction(self) -> Target:
        return _Pairs()


def _coordinates(value: Any, length: int) -> NDArray[np.float64]:
    try:
        if isinstance(value, str):  # a table's cell
            points = np.array(re.findall(r"[^\s,\[\]]+", value), np.float64).reshape(-1, 3)
        else:
            points = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise RecordError("its tertiary is not rows of three numbers. Correct it") from None
    if points.shape != (length, 3):
        raise RecordError(
            f"it has {length} residues but its tertiary has the shape {points.shape}. Give x, y "
            "and z of each residue's alpha carbon"
        )
    return points


@registry.register_task("contact_prediction")
class ProteinnetDataset(ProteinDataset):
    """Which residues' alpha carbons are closer than 8 Å."""

    path = "proteinnet/proteinnet_{split}.lmdb"
    splits = ("train", "train_unfiltered", "valid", "test")
    target = Contacts()


@dataclass(kw_only=True, eq=False, repr=False)
class ContactPredictionDataModule(PublishedDataModule):
    """``max_tokens`` counts pairs of tokens."""

    dataset = ProteinnetDataset
    sample = "contacts/{split}.json.gz"
    sample_description = "800 short PDB chains from ProMod3, split by cluster, not ProteinNet"
    default_max_tokens = 32_768
