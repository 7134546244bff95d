"""TAPE's ``pad_sequences``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch


def pad_sequences(sequences: Sequence[Any], constant_value: Any = 0, dtype: Any = None) -> Any:
    """Stack arrays or tensors of one rank, padded to the largest size on each axis."""
    first = sequences[0]
    shape = (len(sequences), *map(max, zip(*(item.shape for item in sequences), strict=True)))
    full: Any = first.new_full if isinstance(first, torch.Tensor) else np.full
    padded = full(shape, constant_value, dtype=first.dtype if dtype is None else dtype)
    for row, item in enumerate(sequences):
        padded[(row, *map(slice, item.shape))] = item
    return padded
