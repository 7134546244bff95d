"""Ranking a patient's candidate genes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.datamodules.patients.identifiers import GENE
from evenfeed.errors import require_choice
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.patients import ranks
from evenfeed.tasks.patients.graph_task import Presets
from evenfeed.tasks.patients.layers import Projection
from evenfeed.tasks.patients.matching import Matcher
from evenfeed.tasks.patients.patient_task import PatientTask, lookup, membership, nca_loss
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEGATIVE_SCALE, _MINING_MARGIN = 20.0, 0.4
_SOFTMAX_SCALE = 20.0


def multi_similarity_loss(scores: Tensor, is_true: Tensor) -> Tensor:
    worst_true = scores.detach().masked_fill(~is_true, torch.inf).amin(1, keepdim=True)
    is_hard = ~is_true & (scores > worst_true - _MINING_MARGIN)
    is_negative = torch.where(is_hard.any(1, keepdim=True), is_hard, ~is_true)

    def log_one_plus_sum(exponents: Tensor, mask: Tensor) -> Tensor:
        return functional.pad(exponents.masked_fill(~mask, -torch.inf), (1, 0)).logsumexp(1)

    negatives = log_one_plus_sum(_NEGATIVE_SCALE * (scores - 1), is_negative) / _NEGATIVE_SCALE
    return (log_one_plus_sum(1 - scores, is_true) + negatives).mean()


@dataclass(kw_only=True, eq=False, repr=False)
class CausalGeneDiscovery(PatientTask):
    """The network scores ``alpha * tanh(match) + (1 - alpha) * nearness`` in the graph.

    Ranking adds ``likelihood_weight`` times an untrained likelihood ratio of the patient's terms.
    """

    alpha: float | None = None
    likelihood_weight: float | None = None
    #: The share of a gene's embedding that comes from its similar genes.
    similar_gene_weight: float | None = None
    #: "softmax" over the pooled candidates, or the paper's "multi_similarity".
    gene_loss: str | None = None

    _presets: ClassVar[Presets] = {
        "small": {
            "lr": 1e-3,
            "link_weight": 0.1,
            "alpha": 0.7,
            "likelihood_weight": 0.6,
            "similar_gene_weight": 0.2,
            "gene_loss": "softmax",
        },
        "shepherd": {
            "lr": 1e-5,
            "link_weight": 0.4,
            "alpha": 0.5,
            "likelihood_weight": 0.0,
            "similar_gene_weight": 0.7,
            "gene_loss": "multi_similarity",
        },
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("gene_loss", self.gene_loss, ("softmax", "multi_similarity"))
        self._alpha, self._mixing = self._share("alpha"), self._share("similar_gene_weight")
        self.genes = Projection(self.encoder.width, residual=bool(self.residual))
        self.match = nn.Parameter(torch.eye(self.encoder.width))
        self._gene_nids = torch.from_numpy(self.graph.nodes_of(GENE)) + 1

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.annotations, GENE)

    def _embed_genes(self, nodes: Tensor, nids: Tensor, similar: list[Tensor] | None) -> Tensor:
        genes = lookup(nodes, nids)
        if similar:
            others, weights = similar[0], similar[1].clamp(min=0)
            totals = weights.sum(1, keepdim=True)
            mean = (lookup(nodes, others) * weights[..., None]).sum(1) / totals.clamp(min=1e-9)
            genes = genes + self._mixing * (totals > 0) * (mean - genes)
        return self.genes(genes)

    def _network(self, patients: Tensor, genes: Tensor, nearness: Tensor) -> Tensor:
        return self._alpha * (patients @ self.match @ genes.T).tanh() + (1 - self._alpha) * nearness

    def task_loss(self, patients: Tensor, nodes: Tensor, batch: Any) -> Tensor:
        pooled, similar = batch.batch_concat_cand_gene_nid, None
        if "batch_sim_gene_nid" in batch:
            own = batch.batch_cand_gene_nid.flatten()
            slot = own.new_zeros(len(nodes) + 1)
            slot[own] = torch.arange(len(own), device=own.device)
            parts = batch.batch_sim_gene_nid, batch.batch_sim_gene_sims
            similar = [part.flatten(0, 1)[slot[pooled]] for part in parts]
        genes = self._embed_genes(nodes, pooled, similar)
        scores = self._network(patients, genes, batch.batch_concat_cand_gene_to_phenotypes_spl)
        is_true = membership(batch.batch_corr_gene_nid, pooled)
        if self.gene_loss == "softmax":
            return nca_loss(_SOFTMAX_SCALE * scores, is_true)
        return multi_similarity_loss(scores, is_true)

    def _scores(self, batch: Any) -> dict[str, Tensor]:
        """Return patients by all genes."""
        nodes, terms = self.all_nodes(), batch.batch_pheno_nid
        if "genes" not in self._whole_graph:
            similar = [part.to(self.device) for part in self.schema.get("similar_genes", [])]
            similar[:1] = [others + 1 for others in similar[:1]]
            nids = self._gene_nids.to(self.device)
            self._whole_graph["genes"] = self._embed_genes(nodes, nids, similar)
        nearness = batch.batch_all_gene_to_phenotypes_spl
        patients = self.embed_patients(nodes, terms)
        network = self._network(patients, self._whole_graph["genes"], nearness).cpu()
        scores = {"model": network}
        if self.likelihood_weight:
            likelihood = self._matcher.likelihood(terms)
            model = network + self.likelihood_weight * likelihood
            scores = {"model": model, "network": network, "likelihood": likelihood}
        return {**scores, "distance": nearness.cpu()}

    def _candidates(self, batch: Any) -> Tensor:
        none = batch.batch_corr_gene_nid * 0
        return membership(batch.get("batch_cand_gene_nid", none).cpu(), self._gene_nids)

    def measure(self, batch: Any) -> Measurements:
        scores = self._scores(batch)
        scores["information_content"] = self._matcher.information(batch.batch_pheno_nid)
        scores["chance"] = torch.zeros_like(scores["model"])
        is_true = membership(batch.batch_corr_gene_nid.cpu(), self._gene_nids)
        is_listed = self._candidates(batch)
        has_list = is_listed.any(1)
        # Own lists are short: gathering them first spares most of the comparisons.
        width = int(is_listed.sum(1).max().clamp(min=1))
        listed, columns = is_listed.byte().topk(width, 1)
        measured = {"label": batch.batch_corr_gene_nid[:, 0], "has_list": has_list}
        for name, values in scores.items():
            everywhere = ranks.standings(values, is_true)
            own = ranks.standings(values.gather(1, columns), is_true.gather(1, columns), listed > 0)
            measured[f"own/{name}"] = torch.where(has_list[:, None], own, everywhere)
            measured[f"all/{name}"] = everywhere
        return measured

    def score(self, measured: Measurements) -> dict[str, float]:
        metrics = ranks.rank_metrics(ranks.under(measured, "own/"), measured["label"], "gene")
        if measured["has_list"].any():
            wider = ranks.rank_metrics(ranks.under(measured, "all/"), measured["label"], "gene")
            metrics |= {f"all_genes/{name}": value for name, value in wider.items()}
        return metrics

    def predict_rows(self, batch: Any) -> list[Row]:
        is_listed, names = self._candidates(batch), self.graph.node_names
        is_out = ~is_listed & is_listed.any(1, keepdim=True)
        return self.ranking_rows(
            batch,
            self._scores(batch)["model"].masked_fill(is_out, -torch.inf),
            lambda column: {"gene": names[int(self._gene_nids[column]) - 1]},
            is_listed.sum(1).tolist(),
        )

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        ranks.rank_curves(axes, ranks.under(measured, "own/"), "the causal gene")
