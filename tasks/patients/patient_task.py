"""What the three tasks on patients share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from evenfeed.datamodules.storage.spreadsheet import write_csv
from evenfeed.errors import ConfigError, require_count
from evenfeed.tasks.patients.graph_task import GraphTask, Presets
from evenfeed.tasks.patients.layers import PatientEncoder
from evenfeed.tasks.predictions import Row


def lookup(nodes: Tensor, nids: Tensor) -> Tensor:
    """Return the embeddings of ``_nid`` values. Padding gets the first node's."""
    return functional.embedding((nids - 1).clamp(min=0), nodes)


def membership(nids: Tensor, column_nids: Tensor) -> Tensor:
    """Tell which of the ascending ``column_nids`` each padded row holds."""
    columns = torch.searchsorted(column_nids, nids).clamp(max=len(column_nids) - 1)
    found = (column_nids[columns] == nids).int()
    return found.new_zeros(len(nids), len(column_nids)).scatter_add_(1, columns, found) > 0


def nearness(some: Tensor, others: Tensor) -> Tensor:
    """Return the negative squared distances between unit vectors."""
    return 2 * some @ others.T - 2


def nca_loss(logits: Tensor, is_match: Tensor) -> Tensor:
    """Minus the log probability on a row's matches; rows without one are skipped."""
    rows = is_match.any(1)
    logits, is_match = logits[rows], is_match[rows]
    losses = logits.logsumexp(1) - logits.masked_fill(~is_match, -torch.inf).logsumexp(1)
    return losses.sum() / max(len(losses), 1)


@dataclass(kw_only=True, eq=False, repr=False)
class PatientTask(GraphTask):
    """The loss is ``link_weight`` times the link loss, plus the rest times the task's."""

    link_weight: float | None = None
    transformer_layers: int | None = None
    transformer_heads: int | None = None
    #: The answers written for each patient. Candidate genes are always all written.
    top_k: int = 20

    _presets: ClassVar[Presets] = {
        "small": {"transformer_layers": 1, "transformer_heads": 4},
        "shepherd": {"transformer_layers": 3, "transformer_heads": 8},
    }
    _embedding_lr_scale = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("top_k", self.top_k)
        require_count("transformer_layers", self.transformer_layers, minimum=0)
        require_count("transformer_heads", self.transformer_heads)
        width, heads = self.encoder.width, self.transformer_heads or 1
        if width % heads:
            raise ConfigError(
                f"transformer_heads={heads} must divide the encoder's width, {width}."
            )
        self._link_share = self._share("link_weight")
        self.patients = PatientEncoder(
            width,
            depth=self.transformer_layers or 0,
            heads=heads,
            dropout=self.dropout or 0.0,
            residual=bool(self.residual),
        )

    def _share(self, option: str) -> float:
        value = getattr(self, option)
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise ConfigError(f"model.{option}={value!r} must be between 0 and 1.")
        return float(value)

    @property
    def objective(self) -> str:
        return "mrr"

    def task_loss(self, patients: Tensor, nodes: Tensor, batch: Any) -> Tensor:
        raise NotImplementedError

    def embed_patients(self, nodes: Tensor, terms: Tensor) -> Tensor:
        return self.patients(lookup(nodes, terms), terms == 0)

    def loss(self, batch: Any) -> Tensor:
        nodes = self.encoder(batch.n_id, batch.adjs)
        task_loss = self.task_loss(self.embed_patients(nodes, batch.batch_pheno_nid), nodes, batch)
        return self._link_share * self.link_loss(nodes, batch) + (1 - self._link_share) * task_loss

    def ranking_rows(
        self,
        batch: Any,
        scores: Tensor,
        describe: Callable[[int], Row],
        counts: list[int] | None = None,
    ) -> list[Row]:
        """Return each patient's best answers. ``describe`` gives a column's cells, name first."""
        ordered, columns = scores.float().cpu().sort(dim=1, descending=True, stable=True)
        rows = []
        for row, index in enumerate(batch.record_index.tolist()):
            count = (counts and counts[row]) or self.top_k
            best = zip(columns[row, :count].tolist(), ordered[row, :count].tolist(), strict=True)
            ranking = [
                {"rank": rank, **describe(column), "score": score}
                for rank, (column, score) in enumerate(best, 1)
                if score > -torch.inf
            ]
            rows.append({"record_index": index, "ranking": ranking})
        return rows

    def write_predictions(self, rows: list[Row], folder: Path) -> None:
        """Write the best answers to ``predictions.csv``, and a row for each to ``rankings.csv``."""
        summaries = []
        for row in rows:
            names = [list(answer.values())[1] for answer in row["ranking"]]
            summaries.append(
                {
                    "id": row["id"],
                    "prediction": "".join(names[:1]),
                    "score": row["ranking"][0]["score"] if names else "",
                    "ranking": "; ".join(names),
                }
            )
        write_csv(summaries, folder / "predictions.csv")
        answers = [{"id": row["id"], **answer} for row in rows for answer in row["ranking"]]
        write_csv(answers, folder / "rankings.csv")
