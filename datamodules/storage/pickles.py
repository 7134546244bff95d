"""Unpickling that builds plain data and numpy arrays, and nothing else."""

import codecs
import io
import pickle
from collections import OrderedDict
from typing import Any, ClassVar

import numpy as np


def _numpy_builders() -> dict[tuple[str, str], Any]:
    # Taken from numpy's own reductions, since their module was renamed in numpy 2.
    array, scalar = np.empty(1), np.float64(0)
    builders = {
        ("multiarray", "_reconstruct"): array.__reduce__()[0],
        ("multiarray", "scalar"): scalar.__reduce__()[0],
        ("numeric", "_frombuffer"): array.__reduce_ex__(5)[0],
    }
    return {
        (f"numpy.{core}.{module}", name): builder
        for (module, name), builder in builders.items()
        for core in ("core", "_core")
    }


def _latin1(text: str, encoding: str) -> bytes:
    """Protocol 2 writes bytes as a call to ``codecs.encode``, which could import any codec."""
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"the pickle asks for the codec {encoding!r}")
    return codecs.latin_1_encode(text)[0]


class AllowListUnpickler(pickle.Unpickler):
    allowed: ClassVar[dict[tuple[str, str], Any]] = {
        ("numpy", "ndarray"): np.ndarray,
        ("numpy", "dtype"): np.dtype,
        ("collections", "OrderedDict"): OrderedDict,
        ("_codecs", "encode"): _latin1,
        **_numpy_builders(),
    }

    def find_class(self, module: str, name: str) -> Any:
        try:
            return self.allowed[module, name]
        except KeyError:
            raise pickle.UnpicklingError(
                f"the pickle asks for {module}.{name}, which is not plain data and could run code"
            ) from None


def load_plain(data: bytes | memoryview) -> Any:
    return AllowListUnpickler(io.BytesIO(data)).load()
