"""One number for each sequence."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats
from torch import Tensor
from torch.nn import functional

from evenfeed.errors import require_count
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.base import ProteinTask
from evenfeed.tasks.proteins.pooling import PoolingHead
from evenfeed.tasks.proteins.substitutions import Substitutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceRegression(ProteinTask):
    """Learns standardised labels and predicts in the labels' own unit.

    Where the training sequences are variants of one protein, their substitutions are inputs too.
    """

    width: int = 32
    depth: int = 3
    head_width: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("head_width", self.head_width)
        self.head = PoolingHead(self.backbone.width, 1, size=self.head_width, dropout=self.dropout)
        self._mean, self._scale = self.schema["label_mean"], self.schema["label_std"] or 1.0
        self.substitutions = None
        if consensus := self.schema.get("consensus"):
            tokens = self.schema["vocab_size"]
            self.substitutions = Substitutions(consensus, tokens=tokens, size=self.head_width)

    @property
    def objective(self) -> str:
        return "spearman"

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """Return ``[B, 1]``."""
        ids, mask = batch["input_ids"], batch["input_mask"]
        changes = self.substitutions(ids, mask) if self.substitutions else 0.0
        standardised: Tensor = self.head(self.encode(batch), mask, changes)
        return standardised.float() * self._scale + self._mean

    def loss(self, batch: dict[str, Any]) -> Tensor:
        return functional.mse_loss(self(batch) / self._scale, batch["targets"] / self._scale)

    def measure(self, batch: dict[str, Any]) -> Measurements:
        return {"predicted": self(batch)[:, 0], "measured": batch["targets"][:, 0]}

    def score(self, measured: Measurements) -> dict[str, float]:
        predicted, true = (measured[key].double().numpy() for key in ("predicted", "measured"))
        both_vary = np.ptp(predicted) > 0 and np.ptp(true) > 0
        return {
            "spearman": float(stats.spearmanr(predicted, true)[0]) if both_vary else math.nan,
            "pearson": float(np.corrcoef(predicted, true)[0, 1]) if both_vary else math.nan,
            "mse": float(np.square(predicted - true).mean()),
            "mae": float(np.abs(predicted - true).mean()),
        }

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        pairs = zip(batch["record_index"].tolist(), self(batch)[:, 0].tolist(), strict=True)
        return [{"record_index": index, "prediction": value} for index, value in pairs]

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        predicted, true = measured["predicted"].numpy(), measured["measured"].numpy()
        opacity = float(np.clip(20 / math.sqrt(len(true)), 0.05, 0.8))
        axes.scatter(true, predicted, s=9, alpha=opacity, linewidths=0)
        axes.axline((float(true.mean()),) * 2, slope=1, color="grey", linewidth=1)
        axes.set(xlabel="measured", ylabel="predicted")
        spearman = self.score(measured)["spearman"]
        axes.set_title(f"Spearman {spearman:.3f}, {len(true):,} sequences", fontsize="small")
