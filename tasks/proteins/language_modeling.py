"""Language models of proteins: masked, and from left to right."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.datamodules.proteins.target import IGNORE_INDEX
from evenfeed.tasks.base import Measurements
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.base import ProteinTask
from evenfeed.tasks.proteins.encoders import residue_mask

# Hiding every seventh residue at a time is near the 15% of training.
_SCORING_PASSES = 7


@dataclass(kw_only=True, eq=False, repr=False)
class _LanguageModel(ProteinTask):
    """Metrics are pooled over tokens. A prediction is a sequence's log-likelihood, in nats."""

    objective_mode = "min"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.head = (
            nn.Identity()
            if self.encoder == "pretrained"
            else nn.Linear(self.backbone.width, self.schema["vocab_size"])
        )

    @property
    def objective(self) -> str:
        return "perplexity"

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """Return logits, ``[B, L+2, vocabulary]``."""
        logits: Tensor = self.head(self.encode(batch))
        return logits.float()

    def _aligned(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """Return logits, and the targets that they are for."""
        return self(batch), batch["targets"]

    def _scored_tokens(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """Return the same for every token of unlabelled input."""
        raise NotImplementedError

    def loss(self, batch: dict[str, Any]) -> Tensor:
        logits, targets = self._aligned(batch)
        return _surprise(logits, targets).sum() / (targets != IGNORE_INDEX).sum().clamp(min=1)

    def measure(self, batch: dict[str, Any]) -> Measurements:
        logits, targets = self._aligned(batch)
        return {
            "loss": _surprise(logits, targets).sum(1),
            "hits": (logits.argmax(-1) == targets).sum(1),
            "tokens": (targets != IGNORE_INDEX).sum(1),
        }

    def score(self, measured: Measurements) -> dict[str, float]:
        loss, hits, tokens = (measured[key].double().sum() for key in ("loss", "hits", "tokens"))
        return {
            "perplexity": float((loss / tokens).exp()),
            "accuracy": float(hits / tokens),
            "loss": float(loss / tokens),
        }

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        logits, targets = self._scored_tokens(batch)
        return [
            {"record_index": index, "prediction": -loss, "perplexity": math.exp(loss / tokens)}
            for index, loss, tokens in zip(
                batch["record_index"].tolist(),
                _surprise(logits, targets).sum(1).tolist(),
                (targets != IGNORE_INDEX).sum(1).tolist(),
                strict=True,
            )
        ]


def _surprise(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORE_INDEX, reduction="none"
    ).view_as(targets)


@dataclass(kw_only=True, eq=False, repr=False)
class MaskedLanguageModeling(_LanguageModel):
    """A pretrained model keeps its own head, which alone learns while the model is frozen."""

    uses_language_head = True

    def _scored_tokens(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        ids, residues = batch["input_ids"], residue_mask(batch["input_mask"])
        turns = torch.arange(ids.shape[1], device=ids.device) % _SCORING_PASSES
        logits = torch.zeros(*ids.shape, self.schema["vocab_size"], device=ids.device)
        for turn in range(_SCORING_PASSES):
            hidden = residues & (turns == turn)
            masked = ids.masked_fill(hidden, self.schema["mask_token"])
            logits[hidden] = self({**batch, "input_ids": masked})[hidden]
        return logits, ids.masked_fill(~residues, IGNORE_INDEX)


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModeling(_LanguageModel):
    """The logits at a token are for the next one; the last to be predicted is sep."""

    causal = True

    def _aligned(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        return self(batch)[:, :-1], batch["targets"][:, 1:]

    def _scored_tokens(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        targets = batch["input_ids"].masked_fill(batch["input_mask"] == 0, IGNORE_INDEX)
        return self._aligned({**batch, "targets": targets})
