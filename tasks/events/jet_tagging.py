"""One class for each jet."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evenfeed.errors import DataError, require_choice, require_count
from evenfeed.tasks.base import Measurements, Task
from evenfeed.tasks.curves import Curve, roc
from evenfeed.tasks.events.network import JetNetwork
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIGNAL_EFFICIENCY = 0.5
_MAX_CURVES = 10


@dataclass(kw_only=True, eq=False, repr=False)
class JetTagging(Task):
    """Reports accuracy, AUC, and each signal's background rejection at 50% efficiency."""

    width: int = 64
    #: The class that the others are told from. By default one named QCD, or else the first.
    background: str | None = None
    lr: float = 3e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("width", self.width)
        self.classes: list[str] = self.schema["classes"]
        usual = next((name for name in self.classes if name.upper() == "QCD"), self.classes[0])
        chosen = usual if self.background is None else str(self.background)
        require_choice("background", chosen, self.classes)
        self._background = self.classes.index(chosen)
        self.network = JetNetwork(self.schema["inputs"], len(self.classes), self.width)

    @property
    def objective(self) -> str:
        return "accuracy"

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        logits: Tensor = self.network(inputs)
        return logits

    def loss(self, batch: Any) -> Tensor:
        return functional.cross_entropy(self(batch[0]), batch[1][self.schema["label"]].long())

    def measure(self, batch: Any) -> Measurements:
        return {"logits": self(batch[0]).float(), "targets": batch[1][self.schema["label"]].long()}

    def score(self, measured: Measurements) -> dict[str, float]:
        logits, targets = measured["logits"].double(), measured["targets"]
        if targets.min() < 0 or targets.max() >= len(self.classes):
            raise DataError(
                f"Labels run from {int(targets.min())} to {int(targets.max())}, but training had "
                f"0 to {len(self.classes) - 1}. Leave other classes out with a selection."
            )
        scores = {"accuracy": float((logits.argmax(1) == targets).double().mean())}
        shares = logits.log_softmax(1)
        present = targets.unique().tolist()
        if len(present) > 1:
            areas = [
                roc(shares[targets == at, at], shares[targets != at, at]).area for at in present
            ]
            scores["auc"] = float(np.mean(areas))
        for name, curve in self._curves(measured).items():
            passing = curve.misses[torch.searchsorted(curve.hit_rates, _SIGNAL_EFFICIENCY)]
            # If no background jet passes, the data shows no more than that one would.
            scores[f"rejection_{name.lower()}"] = float(curve.misses[-1] / passing.clamp(min=1))
        return {**scores, "loss": float(functional.nll_loss(shares, targets))}

    def predict_rows(self, batch: Any) -> list[Row]:
        shares = self(batch[0]).float().softmax(1)
        return [
            {
                "record_index": index,
                "prediction": self.classes[best],
                **{f"probability_{k}": f"{v:.6g}" for k, v in zip(self.classes, row, strict=True)},
            }
            for index, best, row in zip(
                batch[2]["record_index"].tolist(),
                shares.argmax(1).tolist(),
                shares.tolist(),
                strict=True,
            )
        ]

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        curves = list(self._curves(measured).items())[:_MAX_CURVES]
        for name, curve in curves:
            signal, background = curve.hit_rates, curve.miss_rates
            label = f"{name[:30]} (AUC {curve.area:.3f})".replace("$", r"\$")
            axes.plot(signal[background > 0], 1 / background[background > 0], label=label)
        if curves:
            chance = np.linspace(0.02, 1, 50)
            axes.plot(chance, 1 / chance, ":", color="grey", label="chance")
            axes.set(xlabel="signal efficiency", yscale="log", xlim=(0, 1))
            axes.set_ylabel(f"{self.classes[self._background]} rejection", parse_math=False)
            axes.grid(alpha=0.3)
            axes.legend()

    def _curves(self, measured: Measurements) -> dict[str, Curve]:
        """Each signal against the background alone, ranked by the ratio of their probabilities."""
        logits, targets = measured["logits"], measured["targets"]
        present, background = targets.unique().tolist(), self._background
        curves = {}
        for at in present if background in present else ():
            if at != background:
                ratios = logits[:, at] - logits[:, background]
                curves[self.classes[at]] = roc(ratios[targets == at], ratios[targets == background])
        return curves
