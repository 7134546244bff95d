"""A Deep Sets network for whatever inputs a data YAML describes."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

# Brings a sum over a jet's particles to about the size of one term.
_TYPICAL_PARTICLES = 30.0


def _layers(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


class ParticleSet(nn.Module):
    """Encodes each particle, tells it of its jet, encodes it again, and sums."""

    def __init__(self, inputs: Mapping[str, Mapping[str, Any]], width: int) -> None:
        super().__init__()
        self.inputs = dict(inputs)
        self.masks = [name for name in inputs if name.endswith("mask")]
        self.alone = _layers(sum(group["shape"][0] for group in inputs.values()), width)
        self.context = nn.Linear(width, width)
        self.together = _layers(width, width)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        features = torch.cat([inputs[name] for name in self.inputs], dim=1)
        # Padding is most of a batch, and is left out of every layer.
        jets, slots = self._real(inputs, features).nonzero(as_tuple=True)
        particles = self.alone(_tamed(features[jets, :, slots]))

        def summed(values: Tensor) -> Tensor:
            totals = values.new_zeros(len(features), values.shape[1])
            return totals.index_add(0, jets, values) / _TYPICAL_PARTICLES

        first = summed(particles)
        second = summed(self.together(particles + self.context(first).index_select(0, jets)))
        return torch.cat([first, second], dim=1)

    def _real(self, inputs: Mapping[str, Tensor], features: Tensor) -> Tensor:
        if self.masks:
            return inputs[self.masks[0]][:, 0] != 0
        differing = [
            (inputs[name] != features.new_tensor(group["fills"])[:, None]).any(1)
            for name, group in self.inputs.items()
            if group["fills"] is not None
        ]
        return torch.stack(differing).any(0) if differing else torch.ones_like(features[:, 0]) > 0


class JetNetwork(nn.Module):
    """Inputs of one length are one set of particles; unpadded inputs describe the whole jet."""

    def __init__(self, inputs: Mapping[str, Mapping[str, Any]], classes: int, width: int) -> None:
        super().__init__()
        sets: defaultdict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
        masked = [name.removesuffix("mask") for name in inputs if name.endswith("_mask")]
        self.whole: list[str] = []
        for name, group in inputs.items():
            if group["length"] and len(group["shape"]) == 2:
                # pf_features goes with pf_mask, even if sv_features is as long.
                prefix = next((prefix for prefix in masked if name.startswith(prefix)), "")
                sets[group["length"], prefix if len(masked) > 1 else ""][name] = group
            else:
                self.whole.append(name)
        self.sets = nn.ModuleList(ParticleSet(members, width) for members in sets.values())
        size = 2 * width * len(sets) + sum(math.prod(inputs[name]["shape"]) for name in self.whole)
        self.head = nn.Sequential(_layers(size, 2 * width), nn.Linear(2 * width, classes))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        whole = [_tamed(inputs[name]).reshape(len(inputs[name]), -1) for name in self.whole]
        logits: Tensor = self.head(torch.cat([*(part(inputs) for part in self.sets), *whole], 1))
        return logits


def _tamed(values: Tensor) -> Tensor:
    """Unscaled inputs, such as momenta in GeV, come down to the size of scaled ones."""
    return torch.asinh(values.nan_to_num())
