"""One class for each residue."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.datamodules.proteins.target import IGNORE_INDEX
from evenfeed.tasks import plots
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.base import ResidueTask

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ACCURACY_NAMES = {"HEC": "q3", "GHIBESTC": "q8"}
_EIGHT_TO_THREE = (0, 0, 0, 1, 1, 2, 2, 2)


@dataclass(kw_only=True, eq=False, repr=False)
class ResidueClassification(ResidueTask):
    """Accuracy is pooled over all residues; for DSSP's states it is called Q3 or Q8.

    A label past the known classes counts as a wrong answer, and is left out of the loss.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.classes: list[str] = self.schema["classes"]
        self.head = nn.Linear(self.width, len(self.classes))

    @property
    def objective(self) -> str:
        return _ACCURACY_NAMES.get("".join(self.classes), "accuracy")

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """Return logits, ``[B, L+2, classes]``."""
        logits: Tensor = self.head(self.encode(batch))
        return logits.float()

    def _labelled(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        labelled = batch["targets"] != IGNORE_INDEX
        return self(batch)[labelled], batch["targets"][labelled]

    def loss(self, batch: dict[str, Any]) -> Tensor:
        logits, targets = self._labelled(batch)
        return functional.cross_entropy(logits, targets, reduction="sum") / max(len(targets), 1)

    def measure(self, batch: dict[str, Any]) -> Measurements:
        logits, targets = self._labelled(batch)
        unseen = len(self.classes)
        targets = targets.clamp(max=unseen)
        counts = torch.bincount(targets * unseen + logits.argmax(-1), minlength=unseen**2 + unseen)
        losses = functional.cross_entropy(logits, targets, ignore_index=unseen, reduction="none")
        return {"confusion": counts.view(1, -1, unseen), "loss": losses.cpu().double().sum()[None]}

    def score(self, measured: Measurements) -> dict[str, float]:
        counts = measured["confusion"].sum(0).double()
        known = counts[:-1]
        scores = {self.objective: float(known.trace() / counts.sum())}
        if self.objective == "q8":
            states = torch.tensor(_EIGHT_TO_THREE)
            scores["q3"] = float(known[states[:, None] == states].sum() / counts.sum())
        return {**scores, "loss": float(measured["loss"].sum() / known.sum())}

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        separator = "" if all(len(name) == 1 for name in self.classes) else " "
        confidences, labels = self(batch).softmax(-1).max(-1)
        return [
            {
                "record_index": index,
                "prediction": separator.join(self.classes[at] for at in row[1 : tokens - 1]),
                "probability": " ".join(f"{value:.3f}" for value in sure[1 : tokens - 1]),
            }
            for index, tokens, row, sure in zip(
                batch["record_index"].tolist(),
                batch["input_mask"].sum(1).tolist(),
                labels.tolist(),
                confidences.tolist(),
                strict=True,
            )
        ]

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        counts = measured["confusion"].sum(0)
        if counts[-1].any():
            counts = functional.pad(counts, (0, 1))
            plots.confusion_matrix(axes, counts, [*self.classes, "(unseen)"])
        else:
            plots.confusion_matrix(axes, counts[:-1], self.classes)
