"""A 2D residual network over pairs of residues."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_EXACT_SEPARATIONS, _SEPARATION_BINS = 24, 40


class PairNetwork(nn.Module):
    """Maps ``[B, L, L, width]`` to ``[B, L, L, outputs]``, whatever the padding."""

    def __init__(self, width: int, outputs: int, *, depth: int, dropout: float) -> None:
        super().__init__()
        self.separation = nn.Embedding(_SEPARATION_BINS, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=2 ** (layer % 4), dilation=2 ** (layer % 4))
            for layer in range(depth)
        )
        self.dropout = nn.Dropout2d(dropout)
        self.head = nn.Linear(width, outputs)
        nn.init.normal_(self.separation.weight, std=0.1)

    def forward(self, pairs: Tensor, lengths: Tensor) -> Tensor:
        places = torch.arange(pairs.shape[1], device=pairs.device)
        inside = places < lengths[:, None]
        present = (inside[:, :, None] & inside[:, None, :]).unsqueeze(-1).to(pairs.dtype)
        beyond = (4 * torch.log2(places.clamp(min=_EXACT_SEPARATIONS) / _EXACT_SEPARATIONS)).long()
        bins = (places.clamp(max=_EXACT_SEPARATIONS) + beyond).clamp(max=_SEPARATION_BINS - 1)
        hidden = pairs + self.separation(bins[(places[:, None] - places).abs()])
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            image = (norm(hidden) * present).permute(0, 3, 1, 2)
            hidden = hidden + self.dropout(functional.relu(convolution(image))).permute(0, 2, 3, 1)
        outputs: Tensor = self.head(hidden)
        return outputs.float()


def symmetric(maps: Tensor) -> Tensor:
    return (maps + maps.transpose(1, 2)) / 2
