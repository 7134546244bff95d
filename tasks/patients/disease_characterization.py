"""Ranking diseases by their likeness to a patient."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from evenfeed.datamodules.patients.identifiers import DISEASE
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.patients import ranks
from evenfeed.tasks.patients.graph_task import Presets
from evenfeed.tasks.patients.layers import Projection
from evenfeed.tasks.patients.matching import Matcher
from evenfeed.tasks.patients.patient_task import PatientTask, lookup, membership, nca_loss, nearness
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, eq=False, repr=False)
class DiseaseCharacterization(PatientTask):
    """The network scores by negative squared distance.

    Ranking adds ``likelihood_weight`` times an untrained likelihood ratio of the patient's terms.
    """

    likelihood_weight: float | None = None
    #: The factor of the negative squared distances under the loss's softmax.
    sharpness: float | None = None

    _presets: ClassVar[Presets] = {
        "small": {"lr": 1e-3, "link_weight": 0.1, "likelihood_weight": 4.0, "sharpness": 5.0},
        "shepherd": {"lr": 1e-5, "link_weight": 0.9, "likelihood_weight": 0.0, "sharpness": 1.0},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.diseases = Projection(self.encoder.width, residual=bool(self.residual))
        self._disease_nids = torch.from_numpy(self.graph.nodes_of(DISEASE)) + 1

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.annotations)

    def task_loss(self, patients: Tensor, nodes: Tensor, batch: Any) -> Tensor:
        dealt = batch.batch_cand_disease_nid
        pooled = dealt[dealt > 0].unique()
        logits = (self.sharpness or 1.0) * nearness(patients, self.diseases(lookup(nodes, pooled)))
        return nca_loss(logits, membership(batch.batch_disease_nid, pooled))

    def _scores(self, batch: Any) -> dict[str, Tensor]:
        nodes, terms = self.all_nodes(), batch.batch_pheno_nid
        if "diseases" not in self._whole_graph:
            nids = self._disease_nids.to(self.device)
            self._whole_graph["diseases"] = self.diseases(lookup(nodes, nids))
        network = nearness(self.embed_patients(nodes, terms), self._whole_graph["diseases"]).cpu()
        if not self.likelihood_weight:
            return {"model": network}
        likelihood = self._matcher.likelihood(terms)
        model = network + self.likelihood_weight * likelihood
        return {"model": model, "network": network, "likelihood": likelihood}

    def measure(self, batch: Any) -> Measurements:
        scores = self._scores(batch)
        scores["information_content"] = self._matcher.information(batch.batch_pheno_nid)
        scores["chance"] = torch.zeros_like(scores["model"])
        is_true = membership(batch.batch_disease_nid.cpu(), self._disease_nids)
        measured = {f"all/{name}": ranks.standings(part, is_true) for name, part in scores.items()}
        return {**measured, "label": batch.batch_disease_nid[:, 0]}

    def score(self, measured: Measurements) -> dict[str, float]:
        return ranks.rank_metrics(ranks.under(measured, "all/"), measured["label"], "disease")

    def predict_rows(self, batch: Any) -> list[Row]:
        def describe(column: int) -> Row:
            node = int(self._disease_nids[column]) - 1
            return {"disease": self.graph.node_names[node], "disease_id": self.graph.node_ids[node]}

        return self.ranking_rows(batch, self._scores(batch)["model"], describe)

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        ranks.rank_curves(axes, ranks.under(measured, "all/"), "their disease")
