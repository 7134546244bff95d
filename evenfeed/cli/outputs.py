"""A run's folder: no file of the user's is written over, and no two runs are mixed."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from pytorch_lightning.utilities import rank_zero_only

from evenfeed.cli import console
from evenfeed.cli.settings import Settings
from evenfeed.datamodules.base import FeedDataModule
from evenfeed.errors import ConfigError

_DESCRIPTION = ("config.yaml", "data.json", "data_config.yaml", "split.csv", "dropped.csv")
_SCORES = ("metrics.json", "plots")
_PREDICTIONS = ("predictions.csv", "rankings.csv", "contacts.npz", "embeddings.npz")
_RESULTS = {
    "fit": ("checkpoints", *_SCORES, *_PREDICTIONS),
    "test": _SCORES,
    "predict": _PREDICTIONS,
    "inspect": ("inspect.json", "inspect.html"),
}


@rank_zero_only
def prepare(settings: Settings, stage: str, data: FeedDataModule, read: dict[str, Any]) -> None:
    """Make room for the stage's results, and describe the run. ``read`` becomes data.json."""
    folder, config = settings.output_dir, settings.config
    checkpoints = folder / "checkpoints"
    # The description of a trained model stays with it.
    described = folder / stage if stage != "fit" and checkpoints.exists() else folder
    replaced = [described / name for name in _DESCRIPTION]
    replaced += [folder / name for name in _RESULTS[stage]]
    if config["ckpt"] and _resolved(config["ckpt"]).parent == checkpoints.resolve():
        replaced = [path for path in replaced if path != checkpoints]
    replaced = [path for path in replaced if path.exists()]
    inputs = [*_texts([config["data"], config["weights"], config["ckpt"], read])]
    _check_replaceable(folder, replaced, inputs)
    _set_aside(folder, replaced)
    described.mkdir(exist_ok=True)
    OmegaConf.save({"task": settings.task, **settings.in_full()}, described / "config.yaml")
    write_json(described / "data.json", read)
    data.save_artifacts(described)


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _resolved(text: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(text)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _check_replaceable(folder: Path, replaced: list[Path], inputs: Iterable[str]) -> None:
    files = set(map(_resolved, inputs)) if replaced else set()
    for path in replaced:
        if any(file.is_relative_to(path.resolve()) for file in files):
            raise ConfigError(
                f"This run reads {path}, and would replace it. Set another output_dir."
            )
    if replaced and not _holds_a_run(folder):
        raise ConfigError(
            f"This run would replace {replaced[0]}, which evenfeed did not write. Set another "
            "output_dir."
        )


def _holds_a_run(folder: Path) -> bool:
    for path in (folder / "data.json", *(folder / stage / "data.json" for stage in _RESULTS)):
        with suppress(OSError, ValueError, AttributeError):
            if json.loads(path.read_bytes()).keys() >= {"sample", "splits"}:
                return True
    return False


def _set_aside(folder: Path, replaced: list[Path]) -> None:
    if not replaced:
        return
    aside = next(path for n in count(1) if not (path := folder / f"earlier/{n}").exists())
    for path in replaced:
        target = aside / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    console.say(f"Earlier outputs were moved to {aside}", style="yellow")
