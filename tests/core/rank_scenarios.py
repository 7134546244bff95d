"""Run by every rank of a launch: many scenarios, whose records go to one file for each rank."""

import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from evenfeed.cli.run import wait_for_ranks
from evenfeed.datamodules import SecondaryStructureDataModule
from evenfeed.errors import EvenfeedError
from evenfeed.tasks import PredictionWriter, Task
from tests.core.numbered import NumberedDataModule, SaveEverywhere, UserModule, fit, new_trainer

GLOBAL_BATCH = 12
BUDGET = {"size": 101, "max_tokens": 120}


@dataclass(kw_only=True, eq=False, repr=False)
class MeanTask(Task):
    objective = "mean"

    def __post_init__(self):
        super().__post_init__()
        self.norm = torch.nn.BatchNorm1d(3)  # its buffers make DDP communicate in evaluation

    def loss(self, batch):
        return self.norm(batch["x"].repeat(2, 1)).sum()

    def measure(self, batch):
        return {"ids": batch["ids"]}

    def score(self, measured):
        return {
            "count": float(len(measured["ids"])),
            "mean": measured["ids"].double().mean().item(),
        }

    def predict_rows(self, batch):
        return [{"record_index": n, "prediction": n} for n in batch["record_index"].tolist()]


class ProteinModule(UserModule):
    def training_step(self, batch, batch_idx):
        self.trained += [row[row > 4].tolist() for row in batch["input_ids"]]
        return self.layer.weight.sum() + self.layer.bias.sum()


def refusal(action):
    try:
        action()
    except EvenfeedError as error:
        return str(error)


def scenarios(folder, devices, nodes):
    ranks = devices * nodes
    where = {"devices": devices, "num_nodes": nodes, "strategy": "ddp" if ranks > 1 else "auto"}
    fixed = {"size": 101, "batch_size": GLOBAL_BATCH // ranks}
    seen = {}
    for name, data in [("fixed", fixed), ("budget", BUDGET)]:
        module = fit(data, callbacks=[SaveEverywhere(folder / f"{name}-{ranks}")], **where)
        seen[name], seen[f"{name} validated"] = module.trained, module.validated
        seen[f"{name} mean"] = module.trainer.callback_metrics["mean"].item()
        for workers in (1, 2):
            more = {"num_workers": workers, "persistent_workers": workers == 2}
            seen[f"{name} {workers} workers"] = fit(data | more, **where).trained
        for origin in sorted({2, ranks}):
            for saved in ("batch-3", "epoch"):
                path = min(
                    (folder / f"{name}-{origin}").glob(f"{saved}*.ckpt"), key=os.path.getmtime
                )
                again = SaveEverywhere(folder / f"{name}-{origin}-{saved}-{ranks}")
                module = fit(data, ckpt=path, callbacks=[again], **where)
                seen[f"{name} from {saved} of {origin}"] = module.trained
            path = folder / f"{name}-{origin}-batch-3-{ranks}/batch-1.ckpt"
            seen[f"{name} twice from {origin}"] = fit(data, ckpt=path, **where).trained
    other_batch = {**fixed, "batch_size": 5}
    seen["other batch"] = refusal(
        lambda: fit(other_batch, ckpt=folder / "fixed-2/batch-3.ckpt", **where)
    )

    singles = {"size": 5, "batch_size": 1}
    seen["singles"] = fit(singles, max_epochs=3, **where).trained
    seen["strict"] = refusal(lambda: fit({**singles, "strict": True}, **where))
    seen["user idle"] = refusal(lambda: fit({**fixed, "held_out": 1}, **where))
    for size in (1, 5):
        data = NumberedDataModule(size=13, held_out=size, max_tokens=40)
        task, writer = MeanTask(schema={}), PredictionWriter(folder / f"predicted-{size}-{ranks}")
        trainer = new_trainer(callbacks=[writer], **where)
        trainer.fit(task, data)
        seen[f"task {size}"] = trainer.test(task, data, verbose=False)[0]
        trainer.predict(task, data)

    module = ProteinModule()
    data = SecondaryStructureDataModule(train=folder / "proteins.csv", split="none", max_tokens=64)
    new_trainer(max_epochs=1, **where).fit(module, data)
    seen["proteins"] = module.trained
    rank = module.global_rank
    seen["other seeds"] = refusal(lambda: fit({**fixed, "seed": rank}, **where))
    seen["other budgets"] = refusal(lambda: fit({**BUDGET, "max_tokens": 99 + rank}, **where))
    (folder / f"{ranks}-{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    scenarios(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    wait_for_ranks()
