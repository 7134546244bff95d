"""A DataModule of numbered records, and a module such as a user would write."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch

from evenfeed.datamodules.budget import BudgetedDataModule
from evenfeed.datamodules.dataset import BatchDataset


class NumberedDataset(BatchDataset):
    jobs_per_parcel = 3
    files = ("numbers",)

    def __init__(self, size, broken=None):
        self.size, self.broken = size, broken

    def __len__(self):
        return self.size

    @property
    def fingerprint(self):
        return str(self.size)

    @property
    def lengths(self):
        return np.random.default_rng(0).integers(5, 30, self.size).astype(np.int32)

    def record_id(self, index):
        return f"n{index}"

    def batch(self, indices, *, epoch=0, position=0):
        if self.broken in indices:
            raise KeyError("broken")
        ids = torch.from_numpy(indices)
        return {"ids": ids, "x": torch.sin(ids[:, None] + torch.arange(3.0) + epoch)}


@dataclass(kw_only=True, eq=False, repr=False)
class NumberedDataModule(BudgetedDataModule):
    size: int = 24
    held_out: int = 5
    broken: int | None = None

    def _open(self, role):
        size = self.size if role == "train" else self.held_out
        return {role: NumberedDataset(size, self.broken)} if size else {}


class Recording:
    """Keeps what the steps really got."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(3, 1)
        self.trained, self.validated, self.predicted, self.validations = [], [], [], 0

    def training_step(self, batch, batch_idx):
        self.trained.append([self.current_epoch, batch["ids"].tolist()])
        return (self.layer(batch["x"]) - 1).square().mean()

    def on_validation_start(self):
        self.validated = []
        self.validations += not self.trainer.sanity_checking

    def validation_step(self, batch, batch_idx):
        ids = batch["ids"]
        self.validated += ids.tolist()
        # Lightning averages this count over ranks, and truncates the result if it is an integer.
        self.log("mean", ids.double().mean(), batch_size=float(len(ids)), sync_dist=True)

    def predict_step(self, batch, batch_idx):
        self.predicted += batch["record_index"].tolist()
        return [{"record_index": index, "prediction": index} for index in batch["ids"].tolist()]

    def configure_optimizers(self):
        # Asking this early builds the loader before Lightning has restored its loops.
        assert self.trainer.estimated_stepping_batches > 0
        optimizer = torch.optim.Adam(self.parameters(), 0.1)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


class UserModule(Recording, pl.LightningModule):
    pass


class SaveEverywhere(pl.Callback):
    """Saves from every hook in which a checkpoint is commonly written."""

    def __init__(self, folder):
        self.folder, self.saved = Path(folder), []

    def save(self, trainer, module, hook):
        path = self.folder / f"{hook}-{len(module.trained)}.ckpt"
        trainer.save_checkpoint(path, weights_only=False)
        self.saved.append((path, len(module.trained)))

    def on_train_batch_end(self, trainer, module, *_):
        self.save(trainer, module, "batch")

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.save(trainer, module, "validation")

    def on_train_epoch_end(self, trainer, module):
        self.save(trainer, module, "epoch")


def new_trainer(package=pl, **options):
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False
    )
    return package.Trainer(**{**quiet, "accelerator": "cpu", "max_epochs": 2, **options})


def fit(data, *, ckpt=None, **trainer_options):
    module = UserModule()
    new_trainer(**trainer_options).fit(module, NumberedDataModule(**data), ckpt_path=ckpt)
    return module


def ids_of(trained, epoch):
    return [number for batch_epoch, ids in trained if batch_epoch == epoch for number in ids]


def read_ranks(folder, ranks):
    return [json.loads((folder / f"{ranks}-{rank}.json").read_text()) for rank in range(ranks)]
