"""Finding the patients who share a causal gene."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evenfeed.tasks.base import Measurements
from evenfeed.tasks.patients import ranks
from evenfeed.tasks.patients.graph_task import Presets
from evenfeed.tasks.patients.matching import Matcher
from evenfeed.tasks.patients.patient_task import PatientTask, nca_loss, nearness
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_AT_ONCE = 256


def _share_a_gene(some: Tensor, others: Tensor) -> Tensor:
    mine = some[:, None, :, None]
    return ((mine == others[None, :, None, :]) & (mine > 0)).flatten(2).any(2)


@dataclass(kw_only=True, eq=False, repr=False)
class PatientsLikeMe(PatientTask):
    """Evaluation ranks all the split's other patients; prediction ranks the schema's cohort."""

    _presets: ClassVar[Presets] = {
        "small": {"lr": 1e-3, "link_weight": 0.1, "sharpness": 5.0},
        "shepherd": {"lr": 5e-5, "link_weight": 0.7, "sharpness": 1.0},
    }

    #: The factor of the negative squared distances under the loss's softmax.
    sharpness: float | None = None

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.annotations)

    def task_loss(self, patients: Tensor, nodes: Tensor, batch: Any) -> Tensor:
        is_self = torch.eye(len(patients), dtype=torch.bool, device=patients.device)
        logits = (self.sharpness or 1.0) * nearness(patients, patients)
        is_match = _share_a_gene(batch.batch_corr_gene_nid, batch.batch_corr_gene_nid)
        return nca_loss(logits.masked_fill(is_self, -torch.inf), is_match & ~is_self)

    def measure(self, batch: Any) -> Measurements:
        return {
            "id": [str(name) for name in batch.patient_ids],
            "embedding": self.embed_patients(self.all_nodes(), batch.batch_pheno_nid).float(),
            "terms": batch.batch_pheno_nid.tolist(),
            "genes": batch.batch_corr_gene_nid.tolist(),
        }

    def _standings(self, measured: Measurements) -> tuple[dict[str, Tensor], Tensor]:
        """Return the rankers' standings and the gene, for each patient who has a match."""
        order = sorted(range(len(measured["id"])), key=measured["id"].__getitem__)
        embeddings = measured["embedding"][order]
        terms, genes = (
            pad_sequence([torch.tensor(measured[name][row]) for row in order], batch_first=True)
            for name in ("terms", "genes")
        )
        implied = self._matcher.implied(terms)
        by_term, everyone = implied.T.tocsr(), torch.arange(len(order))
        parts = defaultdict(list)
        for rows in everyone.split(_ROWS_AT_ONCE):
            is_other = rows[:, None] != everyone
            is_true = _share_a_gene(genes[rows], genes) & is_other
            shared = self._matcher.shared_information(implied[rows.numpy()], by_term)
            scores = {
                # Rounded, so that patients with the same terms tie.
                "model": nearness(embeddings[rows], embeddings).round(decimals=5),
                "information_content": torch.from_numpy(shared),
                "chance": torch.zeros(is_true.shape),
            }
            has_match = is_true.any(1)
            parts["label"].append(genes[rows, 0][has_match])
            for name, values in scores.items():
                parts[name].append(ranks.standings(values, is_true, is_other)[has_match])
        joined = {name: torch.cat(pieces) for name, pieces in parts.items()}
        labels = joined.pop("label")
        return joined, labels

    def score(self, measured: Measurements) -> dict[str, float]:
        rankers, labels = self._standings(measured)
        return ranks.rank_metrics(rankers, labels, "gene") if len(labels) else {"mrr": math.nan}

    def predict_rows(self, batch: Any) -> list[Row]:
        nodes, cohort, names = self.all_nodes(), self.schema["cohort"], self.graph.node_names
        if "cohort" not in self._whole_graph:
            pieces = (cohort["terms"].long().to(self.device) + 1).split(_ROWS_AT_ONCE)
            self._whole_graph["cohort"] = torch.cat([self.embed_patients(nodes, p) for p in pieces])
        patients = self.embed_patients(nodes, batch.batch_pheno_nid)
        scores = nearness(patients, self._whole_graph["cohort"])
        for row, name in enumerate(map(str, batch.patient_ids)):
            column = self._cohort_columns.get(name)
            own = set(batch.batch_pheno_nid[row].tolist()) - {0}
            if column is not None and own == set((cohort["terms"][column] + 1).tolist()) - {0}:
                scores[row, column] = -torch.inf  # the patient's own record

        def describe(column: int) -> Row:
            genes = [names[gene] for gene in cohort["genes"][column].tolist() if gene >= 0]
            return {"patient": cohort["ids"][column], "causal_genes": "; ".join(genes)}

        return self.ranking_rows(batch, scores, describe)

    @cached_property
    def _cohort_columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.schema["cohort"]["ids"])}

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        rankers, labels = self._standings(measured)
        if len(labels):
            ranks.rank_curves(axes, rankers, "a match")
