"""Pretraining the encoder by link prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from evenfeed.tasks.base import Measurements
from evenfeed.tasks.curves import roc
from evenfeed.tasks.patients.graph_task import GraphTask, Presets
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def binary_metrics(positive: Tensor, negative: Tensor) -> dict[str, float]:
    """A score above zero predicts an edge."""
    curve = roc(positive, negative)
    found, false = int((positive > 0).sum()), int((negative > 0).sum())
    return {
        "roc_auc": curve.area,
        "average_precision": curve.average_precision,
        "accuracy": (found + len(negative) - false) / (len(positive) + len(negative)),
        "f1": 2 * found / (found + false + len(positive)),
    }


@dataclass(kw_only=True, eq=False, repr=False)
class LinkPrediction(GraphTask):
    """Scores held-out edges against false ones, beside the product of their ends' degrees."""

    _presets: ClassVar[Presets] = {"small": {"lr": 3e-3}, "shepherd": {"lr": 1e-4}}
    _embedding_lr_scale = 0.03

    @property
    def objective(self) -> str:
        return "accuracy"

    def loss(self, batch: Any) -> Tensor:
        return self.link_loss(self.encoder(batch.n_id, batch.adjs), batch)

    @cached_property
    def _degrees(self) -> Tensor:
        return torch.bincount(self.message_edges[1], minlength=self.graph.num_nodes)

    def measure(self, batch: dict[str, Tensor]) -> Measurements:
        sources, relations = batch["edge_index"][0], batch["edge_type"]
        targets = [batch["edge_index"][1], batch["negative_target"], batch["uniform_target"]]
        pairs = [torch.stack([sources, ends.clamp(min=0)]) for ends in targets]
        logits = [self.link_logits(self.all_nodes(), ends, relations) for ends in pairs]
        return {
            "relation": relations,
            "exists": torch.stack(targets, 1) >= 0,
            "model": torch.stack(logits, 1).float(),
            "degree": torch.stack([self._degrees[ends.cpu()].prod(0) for ends in pairs], 1),
        }

    @staticmethod
    def _sides(measured: Measurements, scorer: str, column: int) -> tuple[Tensor, Tensor]:
        scores = measured[scorer]
        return scores[:, 0], scores[measured["exists"][:, column], column]

    def score(self, measured: Measurements) -> dict[str, float]:
        scores = binary_metrics(*self._sides(measured, "model", 1)) | {
            "degree/roc_auc": roc(*self._sides(measured, "degree", 1)).area,
            "uniform/roc_auc": roc(*self._sides(measured, "model", 2)).area,
            "uniform/degree/roc_auc": roc(*self._sides(measured, "degree", 2)).area,
        }
        names = [part.split(";")[1].removesuffix("_rev").lower() for part in self.graph.relations]
        for name in dict.fromkeys(names):
            is_named = torch.tensor([other == name for other in names])[measured["relation"]]
            if is_named.any():
                part = {key: values[is_named] for key, values in measured.items()}
                metrics = binary_metrics(*self._sides(part, "model", 1))
                scores |= {f"{name}/{metric}": value for metric, value in metrics.items()}
        return scores

    def predict_rows(self, batch: dict[str, Tensor]) -> list[Row]:
        pairs, relations, names = batch["edge_index"], batch["edge_type"], self.graph.node_names
        scores = self.link_logits(self.all_nodes(), pairs, relations).tanh().tolist()
        columns = batch["record_index"].tolist(), scores, *pairs.tolist(), relations.tolist()
        return [
            {
                "record_index": index,
                "prediction": int(score > 0),
                "score": score,
                "source": names[source],
                "target": names[target],
                "relation": self.graph.relations[relation],
            }
            for index, score, source, target, relation in zip(*columns, strict=True)
        ]

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        for column, negatives, style in ((1, "borrowed", "-"), (2, "uniform", "--")):
            for scorer, colour in (("model", "C0"), ("degree", "C1")):
                curve = roc(*self._sides(measured, scorer, column))
                label = f"{scorer}, {negatives} negatives (AUC {curve.area:.3f})"
                axes.plot(curve.miss_rates, curve.hit_rates, colour + style, label=label)
        axes.set(xlabel="false edges accepted", ylabel="held-out edges found")
        axes.legend(loc="lower right", fontsize="small")
