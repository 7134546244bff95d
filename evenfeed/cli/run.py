"""One run: read the data, carry out the stage, write the results."""

import math
import shutil
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_class
from pytorch_lightning import seed_everything
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from evenfeed.cli import console, outputs
from evenfeed.cli.building import build, build_trainer, refusing_trainer_options
from evenfeed.cli.settings import Settings, read_checkpoint
from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.errors import ConfigError, MissingFileError, require_count
from evenfeed.tasks.base import Task
from evenfeed.tasks.checkpoints import Checkpoints, saved_best
from evenfeed.tasks.predictions import PredictionWriter

Metrics = dict[str, float]


def run(settings: Settings) -> float | None:
    """Return the validation objective, where the stage has one."""
    console.take_over_logging()
    config, stage = settings.config, settings.config["stage"]
    require_count("seed", config["seed"], minimum=0)
    seed_everything(config["seed"], verbose=False)
    data: FeedDataModule = build("data", config["data"], schema=settings.schema)
    trains = getattr(get_class(config["model"]["_target_"]), "trains", True)
    if stage == "fit" and not trains:
        stage = "predict"
    if stage in ("test", "predict") and trains and not config["ckpt"]:
        raise ConfigError(f"stage={stage} needs a trained model. Add ckpt=FILE.")
    try:
        _read_data(settings, data, stage)
    except MissingFileError as error:
        if not config["ckpt"]:
            raise
        raise MissingFileError(
            f"{error} Paths that you do not give are the checkpoint's, as they were typed then."
        ) from None
    objective = None
    if stage == "inspect":
        from evenfeed.cli.inspection import inspect_data

        inspect_data(data, _roles(data, stage), settings.task, settings.output_dir)
    else:
        task: Task = build("model", config["model"], schema=data.get_schema())
        if config["weights"]:
            task.load_weights(read_checkpoint(config["weights"])["state_dict"])
        task.plot_dir = settings.output_dir / "plots"
        with refusing_trainer_options():
            metrics = {"fit": _fit, "test": _test, "predict": _predict}[stage](settings, task, data)
        _report(settings, data, metrics)
        objective = metrics.get(f"val/{task.objective}") if metrics else None
    if data.predict and stage in ("fit", "test"):
        console.say("Nothing was predicted: data.predict needs stage=predict.", style="yellow")
    console.say(f"Outputs are in {settings.output_dir}")
    wait_for_ranks()
    return objective


def wait_for_ranks() -> None:
    """A process can abort if it exits while gloo's thread is still letting go of a tensor."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()


def _roles(data: FeedDataModule, stage: str) -> list[Role]:
    roles: dict[str, list[Role]] = {"test": ["test"], "predict": ["predict"]}
    if stage == "inspect" and data.predict:
        return ["train", "val", "test", "predict"]
    return roles.get(stage, ["train", "val", "test"])


def _read_data(settings: Settings, data: FeedDataModule, stage: str) -> None:
    console.say(f"evenfeed: task={settings.task} stage={stage}", style="bold")
    reads_sample = data.uses_sample and not (stage == "predict" and data.predict)
    if reads_sample:
        console.say(f"Using the bundled sample: {data.sample_description}.", style="yellow")
    if stage != "inspect":
        data.setup(stage)
    splits = data.splits(_roles(data, stage))
    read = {
        name: {
            "records": len(dataset),
            "files": list(dataset.files),
            "fingerprint": dataset.fingerprint,
            "notes": dataset.notes,
        }
        for name, dataset in splits.items()
    }
    rows = [(name, f"{len(split):,}", _short_list(split.files)) for name, split in splits.items()]
    console.show_table("Data", ["split", "records", "read from"], rows)
    sample = data.sample_description if reads_sample else None
    outputs.prepare(settings, stage, data, {"sample": sample, "splits": read})


def _short_list(files: Any) -> str:
    names = [Path(file).name for file in files]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _fit(settings: Settings, task: Task, data: FeedDataModule) -> Metrics:
    config, folder = settings.config, settings.output_dir / "checkpoints"
    if settings.in_sweep and settings.sweep_direction not in (None, task.objective_mode):
        raise ConfigError(
            f"The sweep would optimise val/{task.objective} the wrong way. Set "
            f"hydra.sweeper.direction={task.objective_mode}imize."
        )
    if config["ckpt"]:
        _load_model(settings, task)  # Lightning would too, but fail with a traceback
        _carry_over_best(Path(config["ckpt"]).expanduser(), folder, data)
    checkpoints = Checkpoints(
        folder,
        monitor=f"val/{task.objective}",
        mode=task.objective_mode,
        every_minutes=config["checkpoint_minutes"],
        extras=settings.checkpoint_extras(data.get_schema()),
    )
    trainer = build_trainer(settings, checkpoints)
    trainer.fit(task, data, ckpt_path=config["ckpt"], weights_only=True)
    metrics: Metrics = {}
    # Other nodes may not see this disk; the strategy sends them rank 0's weights.
    if trainer.is_global_zero and (folder / "best.ckpt").exists():
        best = read_checkpoint(folder / "best.ckpt")
        task.load_state_dict(best["state_dict"])
        metrics |= saved_best(best, data)
    needs_validation = not metrics and bool(data.datasets("val"))
    if trainer.strategy.broadcast(needs_validation):  # training stopped before the first one
        metrics |= _merged(trainer.validate(task, data, verbose=False))
    if data.datasets("test"):
        metrics |= _merged(trainer.test(task, data, verbose=False))
    for logger in trainer.loggers:
        # wandb would add a sweep's next trial to this run.
        if isinstance(logger, WandbLogger):
            logger.experiment.finish()
    return metrics


@rank_zero_only
def _carry_over_best(resumed: Path, folder: Path, data: FeedDataModule) -> None:
    """Bring along the best checkpoint so far, if the one beside ``resumed`` is of its run."""
    best = resumed.with_name("best.ckpt")
    if not best.exists() or best.parent.resolve() == folder.resolve():
        return
    scores = saved_best(read_checkpoint(resumed), data)
    if scores and scores == saved_best(read_checkpoint(best), data):
        folder.mkdir(exist_ok=True)
        shutil.copyfile(best, folder / "best.ckpt")


def _load_model(settings: Settings, task: Task) -> None:
    if path := settings.config["ckpt"]:
        try:
            task.load_state_dict(read_checkpoint(path)["state_dict"])
        except RuntimeError as error:
            raise ConfigError(
                f"The weights of {path} do not fit this model. Leave out the model options that "
                f"differ from its run. {str(error)[:300]}"
            ) from None


def _test(settings: Settings, task: Task, data: FeedDataModule) -> Metrics:
    _load_model(settings, task)
    return _merged(build_trainer(settings).test(task, data, verbose=False))


def _predict(settings: Settings, task: Task, data: FeedDataModule) -> Metrics:
    _load_model(settings, task)
    trainer = build_trainer(settings, PredictionWriter(settings.output_dir))
    trainer.predict(task, data, return_predictions=False)
    return {}


def _merged(results: Any) -> Metrics:
    return {name: value for result in results or [] for name, value in result.items()}


@rank_zero_only
def _report(settings: Settings, data: FeedDataModule, metrics: Metrics) -> None:
    if not metrics:
        return
    finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    outputs.write_json(settings.output_dir / "metrics.json", finite)
    title = "Results"
    if data.uses_sample:
        title += f" on the bundled sample ({data.sample_description})"
    console.show_table(title, ["metric", "value"], metrics.items())
