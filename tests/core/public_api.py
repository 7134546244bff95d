"""Lists what is public. After adding to it, run ``python -m tests.core.public_api``."""

import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import hydra
import torch
from omegaconf import OmegaConf

from evenfeed.cli.building import build
from tests.commands import ROOT
from tests.core.every_task import TASKS, TRAINED_TASKS, chosen

SNAPSHOT = Path(__file__).with_suffix(".json")
PACKAGES = ("cli", "datamodules", "datamodules.registry", "errors", "samplers", "tasks")


def composed(*overrides):
    with hydra.initialize_config_module("evenfeed.configs", version_base="1.3"):
        return OmegaConf.to_container(hydra.compose("train", list(overrides)), resolve=True)


def _arguments(function):
    """Positional arguments carry their place, and required ones a mark."""
    for place, value in enumerate(inspect.signature(function).parameters.values()):
        if value.kind in (value.VAR_POSITIONAL, value.VAR_KEYWORD):
            continue
        where = "" if value.kind is value.KEYWORD_ONLY else f"{place}:"
        yield f"{where}{value.name}{'!' if value.default is value.empty else ''}"


def _is_ours(member):
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return (getattr(function, "__module__", None) or "").startswith("evenfeed")


def _names():
    for package in PACKAGES:
        module = importlib.import_module(f"evenfeed.{package}")
        for name in module.__all__:
            value = getattr(module, name)
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            yield f"{package}.{name}", [] if is_error else list(_arguments(value))
            for member in PINNED_MEMBERS if inspect.isclass(value) else ():
                found = getattr(value, member, None)
                if _is_ours(found):
                    yield (
                        f"{package}.{name}.{member}",
                        list(_arguments(found)) if callable(found) else [],
                    )


def _keys(batch, prefix=""):
    if dataclasses.is_dataclass(batch):
        batch = vars(batch)
    if isinstance(batch, tuple):
        batch = dict(enumerate(batch))
    for key, value in batch.items():
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
        elif isinstance(value, torch.Tensor):
            yield f"{prefix}{key} {str(value.dtype).removeprefix('torch.')} {value.ndim}d"
        else:
            yield f"{prefix}{key}"


def _batches():
    for task in TASKS:
        data = build("data", composed(*chosen(task))["data"])
        for role in ("train", "val", "predict") if task in TRAINED_TASKS else ("predict",):
            yield (
                f"batch {task} {role}",
                sorted(_keys(next(iter(getattr(data, f"{role}_dataloader")())))),
            )


def _config():
    config = composed()
    sections = [f"{name}.{key}" for name in ("data", "trainer") for key in config[name]]
    yield "config keys", sorted([*config, *sections])
    for group in sorted((ROOT / "configs").glob("[a-z]*/")):
        yield f"config {group.name}", sorted(path.stem for path in group.glob("*.yaml"))


#: The documented methods. Others serve the package itself.
PINNED_MEMBERS = (
    *("collate_fn", "datasets", "encode", "extract_features_1d", "extract_features_2d"),
    *("featurize", "get_candidate_diseases", "get_schema", "get_similar_patients", "loss"),
    *("measure", "objective", "overlaps", "predict_rows", "read", "reweight", "score", "set_epoch"),
)


def current():
    return dict([*_names(), *_batches(), *_config()])


if __name__ == "__main__":
    lines = [f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in current().items()]
    SNAPSHOT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
