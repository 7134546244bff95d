"""Lets the Trainer of ``lightning.pytorch`` use a DataModule built on ``pytorch_lightning``."""

from collections.abc import Callable
from typing import Any

from evenfeed.datamodules.base import FeedDataModule

_HOOKS = (
    "prepare_data",
    "setup",
    "teardown",
    "on_exception",
    "train_dataloader",
    "val_dataloader",
    "test_dataloader",
    "predict_dataloader",
    "state_dict",
    "load_state_dict",
)


def for_lightning(datamodule: FeedDataModule) -> Any:
    """Return a ``lightning.pytorch.LightningDataModule`` that forwards to ``datamodule``.

    A class that inherits from both packages would have its hooks silently skipped.
    """
    from lightning.pytorch import LightningDataModule

    def forward(hook: str) -> Callable[..., Any]:
        def call(_: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(datamodule, hook)(*args, **kwargs)

        return call

    def attach(_: Any, trainer: Any) -> None:
        if trainer is not None:  # the base class's constructor sets None
            datamodule.trainer = trainer

    members: dict[str, Any] = {hook: forward(hook) for hook in _HOOKS}
    members |= {
        # Lightning files the saved state under this name.
        "__qualname__": type(datamodule).__qualname__,
        "__getattr__": lambda _, name: getattr(datamodule, name),
        "__reduce__": lambda _: (for_lightning, (datamodule,)),
        "trainer": property(lambda _: datamodule.trainer, attach),
    }
    return type(type(datamodule).__name__, (LightningDataModule,), members)()
