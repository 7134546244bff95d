"""Receiver operating curves. Equal scores pass a cut together."""

from typing import NamedTuple

import torch
from torch import Tensor


class Curve(NamedTuple):
    """The counts at or above each distinct score, from none to all."""

    hits: Tensor
    misses: Tensor

    @property
    def hit_rates(self) -> Tensor:
        return self.hits / self.hits[-1]

    @property
    def miss_rates(self) -> Tensor:
        return self.misses / self.misses[-1]

    @property
    def area(self) -> float:
        return float(torch.trapezoid(self.hit_rates, self.miss_rates))

    @property
    def average_precision(self) -> float:
        precision = self.hits[1:] / (self.hits[1:] + self.misses[1:])
        return float((precision * self.hit_rates.diff()).sum())


def roc(positive: Tensor, negative: Tensor) -> Curve:
    """torchmetrics would pass scores through a sigmoid, which ties the large ones."""
    values, level = torch.cat([positive, negative]).neg().unique(return_inverse=True)
    hits, misses = (
        torch.bincount(part + 1, minlength=len(values) + 1).cumsum(0).double()
        for part in level.split([len(positive), len(negative)])
    )
    return Curve(hits, misses)
