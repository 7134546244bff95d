"""A run's settings: the composed config, over those that its checkpoint was made with."""

import inspect
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from evenfeed.datamodules.storage.paths import existing
from evenfeed.errors import ConfigError, DataError, require_choice

STAGES = ("fit", "test", "predict", "inspect")
CHECKPOINT_KEY = "evenfeed"
CHECKPOINT_VERSION = 1

# These describe one invocation or one machine, so a checkpoint does not hand them on.
_NOT_INHERITED = {
    "data": {"predict", "resume", "cache_dir", "num_workers", "pin_memory", "download_url"},
    "model": set(),
    "trainer": {"accelerator", "devices", "num_nodes", "strategy", "max_steps", "max_time"},
}


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load one of our checkpoints without running any code that it may hold."""
    file = existing(str(path))
    if file.is_dir():
        raise ConfigError(f"{file} is a folder. Name a file, such as checkpoints/best.ckpt in it.")
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, LookupError) as error:
        raise DataError(
            f"{file} is damaged, or holds more than weights and plain values "
            f"({type(error).__name__}). Use a .ckpt file from a run's checkpoints folder."
        ) from None
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise DataError(f"{file} is no Lightning checkpoint. Use best.ckpt or last.ckpt of a run.")
    return checkpoint


@dataclass(kw_only=True)
class Settings:
    task: str
    output_dir: Path
    config: dict[str, Any]
    #: What the checkpoint's model knows of its data.
    schema: dict[str, Any] | None = None
    in_sweep: bool = False
    #: "min" or "max", where a sweeper optimises the objective.
    sweep_direction: str | None = None

    @classmethod
    def of(cls, config: DictConfig) -> "Settings":
        hydra = HydraConfig.get()
        values: Any = OmegaConf.to_container(config, resolve=True)
        direction = OmegaConf.select(hydra.sweeper, "direction")
        settings = cls(
            task=hydra.runtime.choices["task"],
            output_dir=Path(hydra.runtime.output_dir),
            config=values,
            in_sweep=hydra.mode == RunMode.MULTIRUN,
            sweep_direction=direction and str(getattr(direction, "name", direction))[:3],
        )
        require_choice("stage", values["stage"], STAGES)
        if values["ckpt"] and values["weights"]:
            raise ConfigError("ckpt= continues a run and weights= starts a new one. Give only one.")
        if values["ckpt"]:
            typed = {word.split("=")[0].lstrip("+~") for word in hydra.overrides.task}
            settings._inherit(read_checkpoint(values["ckpt"]), typed)
        return settings

    def in_full(self) -> dict[str, Any]:
        """Return the config with the classes' defaults, which a later release may change."""
        config = self.config
        full = {key: _defaults(config[key]["_target_"]) | config[key] for key in ("data", "model")}
        return config | full

    def checkpoint_extras(self, schema: dict[str, Any]) -> dict[str, Any]:
        record = {"version": CHECKPOINT_VERSION, "task": self.task, "schema": schema}
        config = self.in_full()
        sections = {key: config[key] for key in ("seed", *_NOT_INHERITED)}
        return {CHECKPOINT_KEY: {**record, "config": sections}}

    def _inherit(self, checkpoint: dict[str, Any], typed: set[str]) -> None:
        """Take from the checkpoint whatever was not typed on this command line."""
        config, saved = self.config, checkpoint.get(CHECKPOINT_KEY)
        if saved is None:  # written from Python: the command line must describe the model
            self.schema = checkpoint.get("hyper_parameters", {}).get("schema")
            return
        if saved["version"] != CHECKPOINT_VERSION:
            raise ConfigError(
                f"{config['ckpt']} has format version {saved['version']}, but this release reads "
                f"version {CHECKPOINT_VERSION}. Upgrade evenfeed."
            )
        if "task" in typed and self.task != saved["task"]:
            raise ConfigError(
                f"{config['ckpt']} is of task={saved['task']}, not {self.task}. Leave task= out, "
                "or pass the file as weights= to start a new run from it."
            )
        self.task, self.schema = saved["task"], saved["schema"]
        old = saved["config"]
        composed_targets = {section: config[section]["_target_"] for section in ("data", "model")}
        if "model" in typed:
            _check_same_model(config["model"], old["model"])
        if "data.root" in typed:
            old["data"] |= dict.fromkeys(("train", "val", "test"))
        if "data.train" in typed:
            old["data"]["root"] = None
        if config["stage"] == "predict":  # new patients may well have the old ones' ids
            old["data"].pop("candidates", None)
        for section, own in _NOT_INHERITED.items():
            if section == "trainer" and config["stage"] != "fit":
                continue
            kept = {
                key: value
                for key, value in config[section].items()
                if key in own or any(f"{word}.".startswith(f"{section}.{key}.") for word in typed)
            }
            config[section] = {k: v for k, v in old[section].items() if k not in own} | kept
        if "seed" in typed:
            config["data"]["seed"] = config["seed"]
        else:
            config["seed"] = old["seed"]
        _choose_classes(config, composed_targets if "task" in typed else None, self.task)


def _check_same_model(chosen: dict[str, Any], saved: dict[str, Any]) -> None:
    for key in ("encoder", "preset", "pretrained"):
        # The name of a pretrained model may differ, as its folder may have moved.
        values = [section.get(key) for section in (chosen, saved)]
        if key in chosen and (not all(values) if key == "pretrained" else len(set(values)) > 1):
            raise ConfigError(
                f"The checkpoint has model.{key}={saved.get(key)}, not {chosen[key]}. Leave model= "
                "out, or leave ckpt= out to train another model."
            )


def _defaults(target: str) -> dict[str, Any]:
    parameters = inspect.signature(get_class(target)).parameters.values()
    plain = (bool, int, float, str, tuple)
    return {each.name: each.default for each in parameters if isinstance(each.default, plain)}


def _choose_classes(config: dict[str, Any], composed: dict[str, str] | None, task: str) -> None:
    """A checkpoint is data: it may pick among evenfeed's classes, but imports nothing else."""
    for section, package in (("data", "evenfeed.datamodules"), ("model", "evenfeed.tasks")):
        home, _, name = config[section]["_target_"].rpartition(".")
        if composed:
            config[section]["_target_"] = composed[section]
        elif home != package:
            raise ConfigError(
                f"The checkpoint uses {home}.{name}, which is not part of evenfeed. Add "
                f"task={task} and the --config-dir that defines it."
            )
