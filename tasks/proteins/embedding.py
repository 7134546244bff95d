"""Writes a vector for each sequence or for each residue."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from evenfeed.errors import ConfigError, require_choice
from evenfeed.tasks.predictions import Row
from evenfeed.tasks.proteins.arrays import write_arrays
from evenfeed.tasks.proteins.base import ProteinTask

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False, repr=False)
class Embedding(ProteinTask):
    """``embeddings.npz`` gets float32 ``[width]`` or ``[L, width]``, without cls and sep."""

    #: Over the residues: "mean", "max", or "none" for one vector each.
    pooling: str = "mean"

    trains = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("pooling", self.pooling, ("mean", "max", "none"))
        self._is_trained = self.encoder == "pretrained"

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Take the whole encoder of another run: a part of one would give meaningless vectors."""
        encoder = {key: value for key, value in weights.items() if key.startswith("backbone.")}
        try:
            self.load_state_dict(encoder)
        except RuntimeError:
            raise ConfigError(
                "Those weights are of another encoder. Repeat their run's model=, model.width, "
                "model.depth and model.kernel_size, which its config.yaml lists."
            ) from None
        self._is_trained = True

    def on_predict_start(self) -> None:
        if not self._is_trained and self.trainer.is_global_zero:
            log.warning(
                "The encoder is untrained, so these vectors are a random baseline. Add "
                "model=esm2, or weights=FILE with the checkpoint of a protein task."
            )

    def on_test_start(self) -> None:
        raise ConfigError("task=embed has nothing to test. Use stage=predict.")

    def predict_rows(self, batch: dict[str, Any]) -> list[Row]:
        rows = []
        for index, tokens, vectors in zip(
            batch["record_index"].tolist(),
            batch["input_mask"].sum(1).tolist(),
            self.encode(batch).float().cpu().numpy(),
            strict=True,
        ):
            residues = vectors[1 : tokens - 1]
            array = (
                residues.copy() if self.pooling == "none" else getattr(residues, self.pooling)(0)
            )
            rows.append({"record_index": index, "prediction": "", "array": array})
        return rows

    def write_predictions(self, rows: list[Row], folder: Path) -> None:
        write_arrays(rows, folder / "embeddings.npz", key_column="prediction")
        super().write_predictions(rows, folder)
