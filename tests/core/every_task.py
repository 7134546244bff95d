"""The shipped tasks. As a script, one rank that trains and tests each of them."""

import sys
from pathlib import Path

from tests.commands import QUICK, ROOT, evenfeed

TASKS = sorted(path.stem for path in (ROOT / "configs/task").glob("*.yaml"))
TRAINED_TASKS = [task for task in TASKS if task != "embed"]

if __name__ == "__main__":
    ranks = ("trainer.devices=2", "trainer.strategy=ddp")
    for task in TRAINED_TASKS:
        # Three steps, as DDP notices a parameter without a gradient only in a later one.
        steps = (*QUICK[:-1], "trainer.limit_train_batches=3")
        evenfeed(Path(sys.argv[1]) / task, f"task={task}", *steps, *ranks)
