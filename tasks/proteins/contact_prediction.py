"""Contacts from a single sequence."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from evenfeed.datamodules.proteins.target import IGNORE_INDEX
from evenfeed.errors import require_count
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.proteins.base import ResidueTask
from evenfeed.tasks.proteins.contact_maps import ContactTask
from evenfeed.tasks.proteins.pair_network import PairNetwork, symmetric

_LOG_ODDS_OF_CONTACT = -3.0


@dataclass(kw_only=True, eq=False, repr=False)
class ContactPrediction(ResidueTask, ContactTask):
    """Sums and products of the residues' vectors go through a 2D residual network."""

    pair_width: int = 16
    pair_depth: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("pair_width", self.pair_width)
        require_count("pair_depth", self.pair_depth, minimum=0)
        self.to_pairs = nn.Linear(self.width, 2 * self.pair_width)
        self.head = PairNetwork(self.pair_width, 1, depth=self.pair_depth, dropout=self.dropout)

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """Return symmetric logits, ``[B, L, L]``."""
        terms, factors = self.to_pairs(self.encode(batch)[:, 1:-1]).chunk(2, -1)
        pairs = (terms[:, :, None] + terms[:, None]).addcmul(factors[:, :, None], factors[:, None])
        return symmetric(self.head(pairs, _lengths(batch))[..., 0]) + _LOG_ODDS_OF_CONTACT

    def contact_probabilities(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        return self(batch).sigmoid(), _lengths(batch)

    def loss(self, batch: dict[str, Any]) -> Tensor:
        total, pairs = _summed_loss(self(batch), batch["targets"])
        return total / pairs.clamp(min=1)

    def measure(self, batch: dict[str, Any]) -> Measurements:
        logits = self(batch)
        total, pairs = _summed_loss(logits, batch["targets"])
        maps = self._measure_maps(logits, batch["targets"], _lengths(batch))
        return {**maps, "loss": total[None], "pairs": pairs[None]}


def _lengths(batch: dict[str, Any]) -> Tensor:
    lengths: Tensor = batch["input_mask"].sum(1) - 2
    return lengths


def _summed_loss(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    known = targets != IGNORE_INDEX
    total = functional.binary_cross_entropy_with_logits(
        logits, targets.clamp(min=0).float(), known.float(), reduction="sum"
    )
    return total, known.sum()
