"""Makes objects from the sections of a config."""

import inspect
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from types import NoneType, UnionType
from typing import Any

from hydra.utils import get_class
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.strategies import ParallelStrategy

from evenfeed.cli import console
from evenfeed.cli.settings import Settings
from evenfeed.errors import ConfigError, EvenfeedError, suggestion
from evenfeed.tasks.checkpoints import Checkpoints

_PLAIN_TYPES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_SPAWNING_STRATEGIES = {
    "auto": "ddp_spawn",
    "ddp": "ddp_spawn",
    "ddp_find_unused_parameters_true": "ddp_spawn_find_unused_parameters_true",
}


def build(section: str, options: dict[str, Any], **given: Any) -> Any:
    """Call a section's ``_target_`` with plain values, refusing keys that it does not take."""
    target = get_class(options["_target_"])
    parameters = inspect.signature(target).parameters
    takes_any = any(value.kind is value.VAR_KEYWORD for value in parameters.values())
    arguments = dict(given)
    for key, value in options.items():
        if key in parameters:
            arguments[key] = _typed(f"{section}.{key}", value, parameters[key].annotation)
        elif key != "_target_" and takes_any:
            arguments[key] = value
        elif key != "_target_":
            known = sorted(parameters.keys() - given.keys())
            raise ConfigError(f"Unknown key {section}.{key}. {suggestion(key, known)}")
    return target(**arguments)


def _typed(key: str, value: Any, annotation: Any) -> Any:
    """Check a value against an annotation of plain types; Hydra guesses types from spelling."""
    is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
    types = set(typing.get_args(annotation) if is_union else [annotation])
    if type(value) in types or (type(value) is int and float in types):
        return value
    if type(value) is int and str in types:  # such as a column named 2500
        return str(value)
    if types - {*_PLAIN_TYPES, NoneType}:
        return value
    expected = " or ".join(name for kind, name in _PLAIN_TYPES.items() if kind in types)
    raise ConfigError(f"{key}={value!r} must be {expected}.")


class _QuietRanks(Callback):
    """Spawned ranks start with Python's default logging and warnings."""

    def __init__(self) -> None:
        console.take_over_logging()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _QuietRanks, ()


@contextmanager
def refusing_trainer_options() -> Iterator[None]:
    """Lightning checks some options only once it knows the number of batches."""
    try:
        yield
    except (MisconfigurationException, ValueError) as error:
        if isinstance(error, ValueError) and "`val_check_interval`" not in str(error):
            raise
        raise ConfigError(f"The trainer's options do not work: {error}") from None


def build_trainer(settings: Settings, *callbacks: Callback) -> Trainer:
    trainer = _trainer(settings, list(callbacks))
    strategy = trainer.strategy
    if not settings.in_sweep or not isinstance(strategy, ParallelStrategy):
        return trainer
    environment: Any = strategy.cluster_environment
    name = settings.config["trainer"].get("strategy", "auto")
    if environment.creates_processes_externally or "spawn" in name or "fork" in name:
        return trainer
    # These strategies start ranks by repeating the command line, which is the whole sweep.
    if name not in _SPAWNING_STRATEGIES or trainer.num_nodes > 1:
        raise ConfigError(
            f"A sweep cannot start the ranks of strategy={name} on {trainer.num_nodes} node(s). "
            "Use trainer.strategy=ddp_spawn on one node, or let Slurm start them with sweep=slurm."
        )
    return _trainer(settings, list(callbacks), strategy=_SPAWNING_STRATEGIES[name])


def _trainer(settings: Settings, callbacks: list[Callback], **changes: Any) -> Trainer:
    config, folder = settings.config, str(settings.output_dir)
    fitting = any(isinstance(callback, Checkpoints) for callback in callbacks)
    logs = fitting and config.get("logger")
    try:
        trainer: Trainer = build(
            "trainer",
            # Last, so that a checkpoint's options cannot name another class.
            {**config["trainer"], **changes, "_target_": "pytorch_lightning.Trainer"},
            logger=build("logger", config["logger"], save_dir=folder) if logs else False,
            callbacks=[_QuietRanks(), *callbacks],
            default_root_dir=folder,
            enable_checkpointing=fitting,
            enable_model_summary=False,
        )
    except EvenfeedError:
        raise
    except ModuleNotFoundError as error:
        raise ConfigError(f"{error} The extra `loggers` has TensorBoard and wandb.") from None
    except (MisconfigurationException, ValueError) as error:
        raise ConfigError(f"The trainer's options do not work: {error}") from None
    return trainer
