"""The shipped tasks. As a script, one rank that trains and tests each of them."""

import sys
from pathlib import Path

from tests.commands import QUICK, ROOT, evenfeed

TASKS = sorted(path.stem for path in (ROOT / "configs/task").glob("*.yaml"))
TRAINED_TASKS = [task for task in TASKS if task != "embed"]
_PATIENT_TASKS = ("causal_gene_discovery", "disease_characterization", "patients_like_me")


def chosen(task):
    """Return the overrides that pick a task, with few patients where they are simulated."""
    return [f"task={task}", *(["+data.num_simulated=256"] if task in _PATIENT_TASKS else [])]


if __name__ == "__main__":
    ranks = ("trainer.devices=2", "trainer.strategy=ddp")
    for task in TRAINED_TASKS:
        # Three steps, as DDP notices a parameter without a gradient only in a later one.
        steps = (*QUICK[:-1], "trainer.limit_train_batches=3")
        evenfeed(Path(sys.argv[1]) / task, *chosen(task), *steps, *ranks)
