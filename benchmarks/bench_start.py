"""Start-up, as whole processes, with the store and the kernels already in their caches."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, median_seconds

_FIRST_BATCH = """
from evenfeed.datamodules import SecondaryStructureDataModule
data = SecondaryStructureDataModule()
data.setup("fit")
next(iter(data.train_dataloader()))
"""
_EXIT = "\nimport os; os._exit(0)"  # Python's shutdown is no part of starting


def _python(*arguments: str) -> None:
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, *arguments], cwd=root, check=True, capture_output=True)


def run() -> Iterator[Result]:
    times = median_seconds(
        5,
        help=lambda: _python("train.py", "--help"),
        batch=lambda: _python("-c", _FIRST_BATCH + _EXIT),
        lightning=lambda: _python("-c", "import pytorch_lightning" + _EXIT),
    )
    yield Result(what="`--help`", result=f"{times['help']:.2f} s")
    yield Result(
        what="a new process's first protein batch, against importing Lightning",
        result=f"{times['batch'] / times['lightning']:.2f}x the time",
        detail=f"{times['batch']:.2f} s against {times['lightning']:.2f} s",
    )
