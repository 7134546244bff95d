"""Metrics, predictions and a picture for every task that predicts contacts."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from evenfeed.datamodules.proteins.target import IGNORE_INDEX
from evenfeed.tasks.base import Measurements, Task
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.arrays import write_arrays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Short range and beyond, as TAPE's code counts; medium and long, as its table says; long.
SEPARATIONS = (6, 12, 24)


def _best_pairs(scores: Tensor, eligible: Tensor, separation: int, count: int) -> Tensor:
    """Return ``[at most count, 2]``, each pair once, the best first."""
    pairs = eligible.triu(separation).nonzero()
    return pairs[scores[*pairs.T].topk(min(count, len(pairs))).indices]


def top_precisions(scores: Tensor, contacts: Tensor) -> Tensor:
    """Return the share of contacts among one protein's L/5 best pairs, for each separation.

    Pairs marked -1 are never picked. With nothing to pick, the share is NaN.
    """
    known, count = contacts != IGNORE_INDEX, max(len(contacts) // 5, 1)
    picks = (_best_pairs(scores, known, separation, count) for separation in SEPARATIONS)
    return torch.stack([contacts[*pairs.T].float().mean() for pairs in picks])


@dataclass(kw_only=True, eq=False, repr=False)
class ContactTask(Task):
    """Precisions are averaged over proteins."""

    @property
    def objective(self) -> str:
        return "precision_l5_sep12"

    def contact_probabilities(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """Return ``[B, L, L]`` and the proteins' lengths."""
        raise NotImplementedError

    def _measure_maps(self, scores: Tensor, contacts: Tensor, lengths: Tensor) -> Measurements:
        precisions, pictures = [], []
        for score, true, size in zip(scores.cpu(), contacts.cpu(), lengths.tolist(), strict=True):
            score, true = score[:size, :size], true[:size, :size]
            precisions.append(top_precisions(score, true))
            best = _best_pairs(score, true != IGNORE_INDEX, SEPARATIONS[0], size)
            found = (true == 1).triu(SEPARATIONS[0]).nonzero()
            pictures.append((size, found.numpy(), best.numpy(), true[*best.T].numpy() == 1))
        return {"precisions": torch.stack(precisions), "pictures": pictures}

    def score(self, measured: Measurements) -> dict[str, float]:
        means = measured["precisions"].double().nanmean(0).tolist()
        scores = {
            f"precision_l5_sep{at}": mean for at, mean in zip(SEPARATIONS, means, strict=True)
        }
        return {**scores, "loss": float(measured["loss"].double().sum() / measured["pairs"].sum())}

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        """``prediction`` lists the L likeliest pairs, counting residues from 1."""
        maps, lengths = self.contact_probabilities(batch)
        indices, rows = batch["record_index"].tolist(), []
        for index, padded, size in zip(indices, maps.cpu(), lengths.tolist(), strict=True):
            scores = padded[:size, :size]
            best = _best_pairs(scores, torch.ones_like(scores), SEPARATIONS[0], size)
            rows.append(
                {
                    "record_index": index,
                    "prediction": " ".join(f"{i}-{j}" for i, j in (best + 1).tolist()),
                    "probability": " ".join(f"{value:.3f}" for value in scores[*best.T].tolist()),
                    "array": scores.half().numpy(),
                }
            )
        return rows

    def write_predictions(self, rows: list[Row], folder: Path) -> None:
        write_arrays(rows, folder / "contacts.npz", key_column="map")
        super().write_predictions(rows, folder)

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        precisions, pictures = measured["precisions"][:, 1].nan_to_num(), measured["pictures"]
        order = sorted(range(len(pictures)), key=lambda at: (precisions[at], pictures[at][0]))
        size, contacts, picked, is_right = pictures[order[len(order) // 2]]
        style: dict[str, Any] = {"s": max((280 / size) ** 2, 1), "marker": "s", "linewidths": 0}
        for pairs, label in ((contacts, "true contact"), (contacts[:, ::-1], None)):
            axes.scatter(*(pairs + 1).T, color="0.75", label=label, **style)
        for pairs, colour, label in (
            (picked[is_right], "tab:blue", "top L, right"),
            (picked[~is_right], "tab:orange", "top L, wrong"),
        ):
            axes.scatter(*(pairs[:, ::-1] + 1).T, color=colour, label=label, **style)
        axes.set(xlim=(0, size + 1), ylim=(size + 1, 0), xlabel="residue", ylabel="residue")
        axes.set_aspect("equal")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
        axes.set_title("the protein with the median precision", fontsize="small")
