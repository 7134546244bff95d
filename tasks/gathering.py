"""Collects what each rank has seen, even where some have seen nothing."""

from typing import Any, TypeVar

import torch

_Item = TypeVar("_Item")


def from_all_ranks(items: list[_Item]) -> list[_Item]:
    """Return every rank's items, on every rank."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return items
    parts: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def concatenate(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Join each key's tensors along their first axis, and its lists end to end."""
    return {
        key: torch.cat([part[key] for part in parts])
        if isinstance(first, torch.Tensor)
        else [item for part in parts for item in part[key]]
        for key, first in parts[0].items()
    }
