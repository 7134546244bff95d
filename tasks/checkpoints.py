"""Writes ``best.ckpt`` and ``last.ckpt``, each whole or not at all."""

import math
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from evenfeed.datamodules import trainer_progress
from evenfeed.datamodules.storage.paths import PathLike


def _validation_identity(data: Any) -> list[str] | None:
    """Scores are comparable only on the same validation records."""
    if not hasattr(data, "datasets"):
        return None
    return [dataset.fingerprint for dataset in data.datasets("val").values()]


def saved_best(checkpoint: dict[str, Any], data: Any) -> dict[str, float]:
    """Return the best scores that a checkpoint knows of, if they were measured on this data."""
    state = checkpoint.get("callbacks", {}).get(Checkpoints.__qualname__)
    is_comparable = state and state["validation"] == _validation_identity(data)
    return state["best_metrics"] if is_comparable else {}


class Checkpoints(Checkpoint):
    """Saves ``last.ckpt`` after each epoch and every so many minutes, at an optimiser step.

    ``best.ckpt`` holds the weights with the best validation value of ``monitor`` or, while there
    has been no validation, the last ones. ``extras`` are added to every checkpoint.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        monitor: str | None = None,
        mode: str = "max",
        every_minutes: float = 10.0,
        extras: dict[str, Any] | None = None,
    ) -> None:
        self.folder = Path(folder)
        self.monitor, self.mode = monitor, mode
        self.every_minutes = every_minutes
        self.extras = extras or {}
        self.best_metrics: dict[str, float] = {}
        self._validation: list[str] | None = None
        self._saved_at = time.monotonic()
        self._is_due = False

    def state_dict(self) -> dict[str, Any]:
        return {"best_metrics": self.best_metrics, "validation": self._validation}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._validation = _validation_identity(getattr(trainer, "datamodule", None))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        is_comparable = state_dict["validation"] == self._validation
        self.best_metrics = state_dict["best_metrics"] if is_comparable else {}

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.update(self.extras)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()
        if not trainer.strategy.broadcast((self.folder / "best.ckpt").exists()):
            self.best_metrics = {}  # the weights that scored them are not here

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.is_last_batch or trainer_progress.pending_batches(trainer):
            return
        is_late = time.monotonic() - self._saved_at >= self.every_minutes * 60
        # Clocks differ between ranks, and all of them must take part in a save.
        if trainer.strategy.reduce_boolean_decision(is_late or self._is_due, all=False):
            self._save(trainer, "last")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        metrics = {k: float(v) for k, v in trainer.callback_metrics.items() if k.startswith("val")}
        if self.monitor in metrics and self._is_better(metrics[self.monitor]):
            self.best_metrics = metrics
            self._save(trainer, "best")
            self._is_due = True  # or a resume would not know of this score

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.best_metrics:
            self._save(trainer, "best")
        self._save(trainer, "last")

    def _is_better(self, value: float) -> bool:
        best = self.best_metrics.get(self.monitor or "", math.nan)
        return math.isnan(best) or (value > best if self.mode == "max" else value < best)

    def _save(self, trainer: Trainer, name: str) -> None:
        partial = self.folder / f"{name}.partial"
        trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            partial.replace(self.folder / f"{name}.ckpt")
        if name == "last":
            self._saved_at, self._is_due = time.monotonic(), False
