"""One class for each sequence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from evenfeed.errors import require_count
from evenfeed.tasks import plots
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.base import ProteinTask
from evenfeed.tasks.proteins.pooling import PoolingHead

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOP = 5
_MAX_PROBABILITY_COLUMNS = 100


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceClassification(ProteinTask):
    """A class that training did not have counts as a wrong answer, and is left out of the loss."""

    depth: int = 2
    head_width: int = 256
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("head_width", self.head_width)
        self.classes: list[str] = self.schema["classes"]
        self.head = PoolingHead(
            self.backbone.width, len(self.classes), size=self.head_width, dropout=self.dropout
        )

    @property
    def objective(self) -> str:
        return "accuracy"

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """Return logits, ``[B, classes]``."""
        logits: Tensor = self.head(self.encode(batch), batch["input_mask"])
        return logits.float()

    def loss(self, batch: dict[str, Any]) -> Tensor:
        return functional.cross_entropy(
            self(batch), batch["targets"], label_smoothing=self.label_smoothing
        )

    def measure(self, batch: dict[str, Any]) -> Measurements:
        logits, unseen = self(batch), len(self.classes)
        true = torch.where(batch["targets"] < 0, unseen, batch["targets"].clamp(max=unseen))
        return {
            "true": true,
            "best": logits.topk(min(_TOP, len(self.classes))).indices,
            "loss": functional.cross_entropy(logits, true, ignore_index=unseen, reduction="none"),
        }

    def score(self, measured: Measurements) -> dict[str, float]:
        true, best, size = measured["true"], measured["best"], len(self.classes) + 1
        hits = (best == true[:, None]).double()
        scores = {"accuracy": float(hits[:, 0].mean())}
        if len(self.classes) > _TOP:
            scores["top5_accuracy"] = float(hits.sum(1).mean())
        involved = true.bincount(minlength=size) + best[:, 0].bincount(minlength=size)
        f1 = 2 * true.bincount(hits[:, 0], minlength=size) / involved
        scores["macro_f1"] = float(f1[involved > 0].mean())
        scores["loss"] = float(measured["loss"][true < len(self.classes)].double().mean())
        return scores

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        probabilities, rows = self(batch).softmax(-1), []
        for index, shares in zip(batch["record_index"].tolist(), probabilities.cpu(), strict=True):
            best = int(shares.argmax())
            row = {"prediction": self.classes[best], "probability": float(shares[best])}
            if len(self.classes) <= _MAX_PROBABILITY_COLUMNS:
                columns = (f"probability_{name}" for name in self.classes)
                row |= dict(zip(columns, shares.tolist(), strict=True))
            else:
                for rank, at in enumerate(shares.topk(_TOP).indices.tolist()[1:], 2):
                    row[f"prediction_{rank}"] = self.classes[at]
                    row[f"probability_{rank}"] = float(shares[at])
            rows.append({"record_index": index, **row})
        return rows

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        # Only classes that occur get a row: a matrix of all could be very large.
        pairs = torch.stack([measured["true"], measured["best"][:, 0]])
        occurring, (true, predicted) = pairs.unique(return_inverse=True)
        size, names = len(occurring), [*self.classes, "(unseen)"]
        counts = (true * size + predicted).bincount(minlength=size**2).view(size, size)
        plots.confusion_matrix(axes, counts, [names[at] for at in occurring.tolist()])
