"""Keeps Lightning's loop counters in step with the loader's cursor.

Lightning infers where a run stopped from the hook that saved it, and gets several cases wrong:
a stop by ``max_steps``, a save on an epoch's last batch, a second resume after that. So before it
restores its loops, the counters in the loaded checkpoint are rewritten to one of the two forms
that it does handle. This is the only module that touches Lightning's private attributes.
"""

from typing import Any

from evenfeed.datamodules.loader import Cursor, TrainingLoader

_STAGES = ("ready", "started", "processed", "completed")


def training_loader(trainer: Any) -> TrainingLoader | None:
    """Return the loader that the trainer really trains from."""
    combined = trainer.fit_loop._combined_loader
    loaders = [] if combined is None else combined.flattened
    return next((loader for loader in loaders if isinstance(loader, TrainingLoader)), None)


def steps_trained(trainer: Any, loader: TrainingLoader) -> tuple[int, bool]:
    """Return the steps taken in this epoch, and whether they complete it."""
    progress = trainer.fit_loop.epoch_loop.batch_progress
    # A batch that was handed over but failed, or has not run yet, is still unseen.
    steps = min(loader.cursor.step, progress.current.processed)
    was_last = progress.is_last_batch and progress.current.ready == steps
    return steps, steps > 0 and (was_last or steps >= trainer.num_training_batches)


def pending_batches(trainer: Any) -> int:
    """Return how many batches have gradients that await an optimiser step."""
    progress = trainer.fit_loop.epoch_loop.batch_progress
    if progress.is_last_batch and progress.current.ready == progress.current.processed:
        return 0
    return int(progress.current.processed % trainer.accumulate_grad_batches)


def align(trainer: Any, cursor: Cursor, *, undone_batches: int = 0) -> None:
    """Make the checkpoint that the trainer is loading continue at ``cursor``."""
    loop = trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")
    if loop is None:
        return
    loop["state_dict"].pop("combined_loader", None)  # the DataModule's state rules
    begun = cursor.epoch + (cursor.step > 0)
    epochs = dict(zip(_STAGES, (begun, begun, cursor.epoch, cursor.epoch), strict=True))
    loop["epoch_progress"] = {"total": epochs, "current": dict(epochs)}
    total = loop["epoch_loop.batch_progress"]["total"]["processed"] - undone_batches
    loop["epoch_loop.batch_progress"] = {
        "total": dict.fromkeys(_STAGES, total),
        "current": dict.fromkeys(_STAGES, cursor.step),
        "is_last_batch": False,
    }
    # Validation always starts over, as its metrics are not saved.
    loop["epoch_loop.val_loop.batch_progress"] = {
        "total": dict.fromkeys(_STAGES, 0),
        "current": dict.fromkeys(_STAGES, 0),
        "is_last_batch": False,
    }
    optimiser_steps = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
    logged = loop["epoch_loop.state_dict"]
    logged["_batches_that_stepped"] = max(
        logged.get("_batches_that_stepped", 0), optimiser_steps["total"]["completed"]
    )
