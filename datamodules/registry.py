"""TAPE's registry of protein tasks."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from evenfeed.errors import require_choice

__all__ = ["TaskSpec", "get_task_spec", "register_task", "task_names"]

_Dataset = TypeVar("_Dataset", bound=type)


@dataclass(frozen=True)
class TaskSpec:
    name: str
    dataset: Any
    num_labels: int = -1


_specs: dict[str, TaskSpec] = {}


def register_task(name: str, num_labels: int = -1) -> Callable[[_Dataset], _Dataset]:
    """Return a decorator that registers a dataset class."""

    def register(dataset: _Dataset) -> _Dataset:
        _specs[name] = TaskSpec(name, dataset, num_labels)
        return dataset

    return register


def task_names() -> list[str]:
    importlib.import_module("evenfeed.datamodules.proteins")
    return sorted(_specs)


def get_task_spec(name: str) -> TaskSpec:
    require_choice("task", name, task_names())
    return _specs[name]
