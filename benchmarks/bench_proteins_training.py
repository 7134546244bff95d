"""Training time with token budgets against random batches.

The default secondary-structure model trains twice from the same weights, for two epochs on the
first 4,000 of NetSurfP's training chains: in random batches, and within the smallest token budget
that gives no more steps. Larger random batches have more padding, so two sizes are timed. Q3 is on
NetSurfP's 1,080 validation chains, outside the timing.
"""

import bisect
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer, seed_everything

from benchmarks.harness import Result, real_data
from benchmarks.protein_tables import netsurfp
from evenfeed.datamodules import SecondaryStructureDataModule
from evenfeed.samplers import TokenBudgetSampler
from evenfeed.tasks import ResidueClassification

CHAINS, BATCH_SIZES, EPOCHS = 4000, (32, 64), 2


def _train(data: SecondaryStructureDataModule, **limits: Any) -> tuple[float, float, int]:
    """Return seconds, Q3 and steps."""
    seed_everything(0, verbose=False)
    task = ResidueClassification(schema=data.get_schema(), warmup_steps=10, decay_epochs=1)
    trainer = Trainer(accelerator="cpu", max_epochs=EPOCHS, barebones=True, **limits)
    start = time.perf_counter()
    trainer.fit(task, data.train_dataloader())
    seconds = time.perf_counter() - start
    scorer = Trainer(
        accelerator="cpu", logger=False, enable_progress_bar=False, enable_checkpointing=False
    )
    evaluation = SecondaryStructureDataModule(val=data.val, cache_dir=data.cache_dir)
    q3 = scorer.validate(task, evaluation.val_dataloader(), verbose=False)[0]["val/q3"]
    return seconds, q3, trainer.global_step


def _compare(files: dict[str, Any], batch_size: int) -> Result:
    random = SecondaryStructureDataModule(batch_size=batch_size, **files)
    lengths, steps = random.datasets("train")["train"].lengths, len(random.train_dataloader())
    budgets = range(2048, 100_000)
    fewest = bisect.bisect_left(
        budgets, True, key=lambda n: len(TokenBudgetSampler(lengths, max_tokens=n)) <= steps
    )
    budgeted = SecondaryStructureDataModule(max_tokens=budgets[fewest], **files)
    _train(budgeted, max_steps=2)  # to warm up
    fast, slow = _train(budgeted), _train(random)
    return Result(
        what=f"training with token budgets against random batches of {batch_size}",
        result=f"{slow[0] / fast[0]:.1f}x",
        detail=(
            f"{fast[0]:.1f} s against {slow[0]:.1f} s, Q3 {fast[1]:.3f} against {slow[1]:.3f}, "
            f"{fast[2]} against {slow[2]} steps"
        ),
    )


def run() -> Iterator[Result]:
    chains = list(netsurfp(real_data() / "proteins/secondary_structure"))
    with tempfile.TemporaryDirectory() as folder:
        files: dict[str, Any] = {"cache_dir": folder}
        for role, split in (("train", "train"), ("val", "valid")):
            rows = [f"{chain},{states}\n" for name, chain, states in chains if split in name]
            files[role] = Path(folder, f"{role}.csv")
            files[role].write_text("sequence,label\n" + "".join(rows[:CHAINS]))
        for batch_size in BATCH_SIZES:
            yield _compare(files, batch_size)
