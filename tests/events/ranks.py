"""Scenarios for real ranks: python -m tests.events.ranks FOLDER EVENTS DEVICES NODES"""

import json
import sys
from argparse import Namespace
from pathlib import Path

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from evenfeed.cli.run import wait_for_ranks
from evenfeed.datamodules import JetTaggingDataModule, ShardedFilesDataModule, to_filelist
from evenfeed.errors import ResumeError
from evenfeed.tasks import JetTagging, PredictionWriter

IDS = {"observers": ["jet_id"]}


class Recorder(LightningModule):
    """A user's module, which notes what its steps really get."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained, self.validated = {}, []

    def training_step(self, batch, batch_idx):
        self.trained.setdefault(str(self.current_epoch), []).append(batch[2]["jet_id"].tolist())
        return self.weight.square().sum()

    def validation_step(self, batch, batch_idx):
        if self.current_epoch == 0:
            self.validated += batch[2]["jet_id"].tolist()

    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), lr=0.01)


def run(folder, events, devices, nodes):
    def trainer(*callbacks, **options):
        return Trainer(
            accelerator="cpu",
            devices=devices,
            num_nodes=nodes,
            strategy="ddp" if devices * nodes > 1 else "auto",
            callbacks=list(callbacks),
            enable_checkpointing=any(isinstance(c, ModelCheckpoint) for c in callbacks),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            **options,
        )

    def fit(data, *callbacks, ckpt=None, epochs=2):
        module = Recorder()
        fitter = trainer(*callbacks, max_epochs=epochs)
        fitter.fit(module, data, ckpt_path=ckpt, weights_only=True)
        fitter.strategy.barrier()
        return {"train": module.trained, "val": module.validated}

    def jets(**options):
        train = [f"{name}:{events}/jets_pythia/train/{name}_*" for name in ("QCD", "Top", "Wqq")]
        val = events / "jets_pythia/val"
        return ShardedFilesDataModule(
            train=train, val=val, config=IDS, batch_size=256, shuffle_window=800, **options
        )

    def hundred(**options):
        return ShardedFilesDataModule(
            train=folder / "hundred", val_fraction=0, batch_size=4, shuffle_window=12, **options
        )

    ranks, found = devices * nodes, {}
    for workers in (0, 1, 2):
        found[f"workers={workers}"] = fit(
            jets(num_workers=workers, persistent_workers=workers == 2)
        )
    found["staged"] = fit(jets(copy_inputs=folder / f"staged{ranks}"), epochs=1)
    ten = ShardedFilesDataModule(train=folder / "ten", val=folder / "ten", batch_size=2)
    found["ten"] = fit(ten, ModelCheckpoint(folder / f"ten{ranks}"))

    saved = folder / f"saved{ranks}"
    every_step = ModelCheckpoint(saved, "{step}", every_n_train_steps=1, save_top_k=-1)
    found["unbroken"] = fit(hundred(), every_step)
    steps = len(found["unbroken"]["train"]["0"])
    found["mid-epoch"] = fit(hundred(num_workers=1), ckpt=saved / "step=4.ckpt")
    found["epoch's end"] = fit(hundred(), ckpt=saved / f"step={steps}.ckpt")
    found["from one rank"] = fit(hundred(), ckpt=folder / "saved1/step=25.ckpt")

    data = JetTaggingDataModule(root=events / "jets_pythia", predict=events / "jets_pythia/val")
    torch.manual_seed(0)
    task = JetTagging(schema=data.get_schema(), width=8)
    (found["metrics"],) = trainer().test(task, data, verbose=False)
    lone = JetTaggingDataModule(
        test=events / "jets_pythia/train/QCD_004.parquet", schema=data.schema
    )
    (found["one row"],) = trainer().test(task, lone, verbose=False)
    predictor = trainer(PredictionWriter(folder / f"predicted{ranks}"))
    predictor.predict(task, data, return_predictions=False)
    found["filelist"] = to_filelist(Namespace(data_train=[events / "jets_pythia/train/*"]))[1]
    try:
        fit(hundred(), ckpt=folder / "saved1/step=4.ckpt", epochs=1)
    except ResumeError as error:
        found["refusal"] = str(error)
    (folder / f"{predictor.global_rank}-of-{ranks}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    run(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
    wait_for_ranks()
