"""The training and evaluation steps that every task shares."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from evenfeed.datamodules.storage.spreadsheet import write_csv
from evenfeed.errors import ConfigError, require_choice
from evenfeed.tasks import gathering
from evenfeed.tasks.predictions import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

Measurements = dict[str, Any]


@dataclass(kw_only=True, eq=False, repr=False)
class Task(LightningModule):
    """A subclass builds its layers in ``__post_init__`` and implements the first five methods.

    Metrics are computed once, from the measurements of a whole split, so they do not depend on
    batches or ranks. Options are plain values, so checkpoints load with ``weights_only=True``.
    """

    #: The DataModule's ``get_schema()``.
    schema: dict[str, Any]
    lr: float = 1e-3
    weight_decay: float = 0.01
    warmup_steps: int = 50
    #: After the warm-up: "anneal" (level, then down to zero), "constant" or "inverse_sqrt".
    schedule: str = "anneal"
    #: The final epochs over which "anneal" falls; by default a quarter of them, rounded down.
    decay_epochs: int | None = None

    #: Whether the objective is to be maximised ("max") or minimised ("min").
    objective_mode: ClassVar[str] = "max"
    #: False for a task that only applies a model: ``stage=fit`` then predicts.
    trains: ClassVar[bool] = True
    accepts_empty_batches: ClassVar[bool] = True
    #: A checkpoint between optimiser steps goes back to the last one.
    redoes_pending_batches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        LightningModule.__init__(self)
        require_choice("schedule", self.schedule, ("anneal", "constant", "inverse_sqrt"))
        self.save_hyperparameters(logger=False)
        #: Where testing saves its plots, if anywhere.
        self.plot_dir: Path | None = None
        self._measured: defaultdict[int, list[Measurements]] = defaultdict(list)

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def measure(self, batch: Any) -> Measurements:
        """Return tensors and lists that can be joined, along their first axis, over batches."""
        raise NotImplementedError

    def score(self, measured: Measurements) -> Mapping[str, float]:
        """Return a split's metrics. The order of the measurements must not matter."""
        raise NotImplementedError

    def predict_rows(self, batch: Any) -> list[Row]:
        """Return rows of ``predictions.csv``, each with its ``record_index``."""
        raise NotImplementedError

    @property
    def objective(self) -> str:
        """The name of the metric that picks the best checkpoint."""
        raise NotImplementedError

    def plot(self, measured: Measurements, axes: "Axes") -> None:
        """Draw a test set's results, if there is a telling picture of them."""

    def write_predictions(self, rows: list[Row], folder: Path) -> None:
        """Write rows that are in input order and have their ``id``."""
        write_csv(rows, folder / "predictions.csv")

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Start from those of another run's weights that fit, and say which did not."""
        own = self.state_dict()
        fitting = {k: v for k, v in weights.items() if k in own and own[k].shape == v.shape}
        if not fitting:
            raise ConfigError("None of those weights fit this model. Use the same model options.")
        self.load_state_dict(fitting, strict=False)
        if fresh := sorted({key.split(".")[0] for key in own.keys() - fitting.keys()}):
            log.warning("These parts start wholly or partly untrained: %s.", ", ".join(fresh))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        self.log("train/loss", loss, prog_bar=True, batch_size=1)
        return loss

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if batch is not None:
            self._measured[dataloader_idx].append(
                {
                    key: value.cpu() if isinstance(value, Tensor) else value
                    for key, value in self.measure(batch).items()
                }
            )

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> list[Row]:
        return [] if batch is None else self.predict_rows(batch)

    def on_validation_epoch_end(self) -> None:
        self._report("val", 0)

    def on_test_epoch_end(self) -> None:
        datamodule: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        count = len(self.trainer.num_test_batches)
        names = datamodule.datasets("test") if hasattr(datamodule, "datasets") else range(count)
        for index, name in enumerate(names):
            measured = self._report(f"test/{name}", index)
            if measured and self.plot_dir and self.trainer.is_global_zero:
                self._save_plot(measured, str(name), self.plot_dir)

    def _report(self, prefix: str, dataloader_idx: int) -> Measurements:
        parts = gathering.from_all_ranks(self._measured.pop(dataloader_idx, []))
        if not parts:
            return {}
        measured = gathering.concatenate(parts)
        for name, value in self.score(measured).items():
            shown = prefix == "val" and name == self.objective
            # Every rank holds the same value; "max" leaves it exactly as it is.
            self.log(f"{prefix}/{name}", value, prog_bar=shown, sync_dist=True, reduce_fx="max")
        return measured

    def _save_plot(self, measured: Measurements, name: str, folder: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 5), dpi=120, layout="constrained")
        axes = figure.subplots()
        self.plot(measured, axes)
        if axes.has_data():
            figure.suptitle(f"test/{name}", parse_math=False)
            folder.mkdir(parents=True, exist_ok=True)
            figure.savefig(folder / f"{name}.png")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trainable, lr=self.lr, weight_decay=self.weight_decay)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Derived from the trainer's position and not from saved state, so it survives a resume
        # on other ranks.
        factor = self._lr_factor()
        for group in optimizer.param_groups:
            group["lr"] = self.lr * factor * group.get("lr_scale", 1.0)

    def _lr_factor(self) -> float:
        step, warmup = self.global_step + 1, max(self.warmup_steps, 1)
        if self.schedule == "inverse_sqrt" and step > warmup:
            return math.sqrt(warmup / step)
        factor, epochs = min(step / warmup, 1.0), self.trainer.max_epochs or -1
        decay_epochs = epochs // 4 if self.decay_epochs is None else self.decay_epochs
        if self.schedule == "anneal" and epochs > 0 and decay_epochs > 0:
            within = self.trainer.fit_loop.batch_idx / self.trainer.num_training_batches
            factor *= min((epochs - self.current_epoch - within) / min(decay_epochs, epochs), 1.0)
        return factor
