"""Distances and angles between residues, from an alignment."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.datamodules.proteins.alignments import BIN_COUNTS, GEOMETRY
from evenfeed.datamodules.proteins.coevolution import FEATURES
from evenfeed.datamodules.proteins.padding import pad_sequences
from evenfeed.datamodules.proteins.target import IGNORE_INDEX
from evenfeed.datamodules.proteins.trrosetta import TRRosettaDataset
from evenfeed.errors import ConfigError, require_count
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.proteins.contact_maps import ContactTask
from evenfeed.tasks.proteins.pair_network import PairNetwork, symmetric

#: The distance bins from 2 to 8 Å.
_CONTACT_BINS = slice(1, 13)
_SYMMETRIC = ("dist", "omega")


@dataclass(kw_only=True, eq=False, repr=False)
class TRRosetta(ContactTask):
    """A small 2D residual network with a head for each of dist, omega, theta and phi.

    The loss is the sum of their cross-entropies; contacts are distances under 8 Å.
    """

    encoder: str = "cnn"
    width: int = 32
    depth: int = 4
    dropout: float = 0.0
    lr: float = 3e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder != "cnn":
            raise ConfigError(
                f"task=trrosetta reads alignments with a 2D network, so a {self.encoder} encoder "
                "of sequences has no place in it. Use model=cnn, or task=contact_prediction."
            )
        require_count("width", self.width)
        require_count("depth", self.depth, minimum=0)
        self.projection = nn.Linear(FEATURES, self.width)
        self.network = PairNetwork(
            self.width, sum(BIN_COUNTS), depth=self.depth, dropout=self.dropout
        )

    def _inputs(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        if "features" in batch:
            return batch["features"], batch["protein_length"]
        msas, present = batch["msa1hot"].argmax(-1).cpu(), batch["msa1hot"].any(-1)
        depths, lengths = present[:, :, 0].sum(1), present[:, 0].sum(1)
        features = [
            TRRosettaDataset.featurize(msa[:depth, :length])
            for msa, depth, length in zip(msas, depths.tolist(), lengths.tolist(), strict=True)
        ]
        return pad_sequences(features).to(batch["msa1hot"]), lengths

    def _logits(self, features: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        heads = self.network(self.projection(features.permute(0, 2, 3, 1)), lengths)
        return {
            name: symmetric(logits) if name in _SYMMETRIC else logits
            for name, logits in zip(GEOMETRY, heads.split(BIN_COUNTS, -1), strict=True)
        }

    def forward(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        """Return the logits of each head, ``[B, L, L, bins]``."""
        return self._logits(*self._inputs(batch))

    def contact_probabilities(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        features, lengths = self._inputs(batch)
        return _contacts(self._logits(features, lengths)), lengths

    def loss(self, batch: dict[str, Any]) -> Tensor:
        total, pairs = _summed_loss(self(batch), batch)
        return total / pairs.clamp(min=1)

    def measure(self, batch: dict[str, Any]) -> Measurements:
        features, lengths = self._inputs(batch)
        logits, dist = self._logits(features, lengths), batch["dist"]
        total, pairs = _summed_loss(logits, batch)
        is_contact = (dist >= _CONTACT_BINS.start) & (dist < _CONTACT_BINS.stop)
        contacts = torch.where(dist == IGNORE_INDEX, IGNORE_INDEX, is_contact.long())
        maps = self._measure_maps(_contacts(logits), contacts, lengths)
        return {**maps, "loss": total[None], "pairs": pairs[None]}


def _contacts(logits: dict[str, Tensor]) -> Tensor:
    return logits["dist"].softmax(-1)[..., _CONTACT_BINS].sum(-1)


def _summed_loss(logits: dict[str, Tensor], batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    # Angles are padded with 0, which is a bin, so the distances say which pairs count.
    ignored = batch["dist"] == IGNORE_INDEX
    losses = [
        functional.cross_entropy(
            head.flatten(0, 2),
            batch[name].masked_fill(ignored, IGNORE_INDEX).flatten(),
            ignore_index=IGNORE_INDEX,
            reduction="sum",
        )
        for name, head in logits.items()
    ]
    return torch.stack(losses).sum(), (~ignored).sum()
