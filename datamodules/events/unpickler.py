"""Pickles that hold GPU tensors, loaded on a machine without one."""

import io
import pickle
from typing import IO, Any, ClassVar

import torch

from evenfeed.datamodules.storage.pickles import AllowListUnpickler

_STORAGE_LOADER = ("torch.storage", "_load_from_bytes")


def _storage_on_cpu(data: bytes) -> Any:
    # These bytes are a pickle of their own, which torch would load without restrictions.
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


class CPU_Unpickler(AllowListUnpickler):
    """Loads tensors on to the CPU. Unless ``trusted``, only they and plain data may be in it."""

    allowed: ClassVar[dict[tuple[str, str], Any]] = {
        **AllowListUnpickler.allowed,
        _STORAGE_LOADER: _storage_on_cpu,
        ("torch", "Size"): torch.Size,
        ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
        ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
        **{
            (module, kind.__name__): kind
            for module in ("builtins", "__builtin__")
            for kind in (set, frozenset, complex, slice)
        },
    }

    def __init__(self, file: IO[bytes], *, trusted: bool = False, **options: Any) -> None:
        super().__init__(file, **options)
        self.trusted = trusted

    def find_class(self, module: str, name: str) -> Any:
        if self.trusted and (module, name) != _STORAGE_LOADER:
            return pickle.Unpickler.find_class(self, module, name)
        try:
            return super().find_class(module, name)
        except pickle.UnpicklingError as error:
            raise pickle.UnpicklingError(f"{error}. If you trust it, pass trusted=True.") from None
