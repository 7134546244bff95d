"""From a vector for each token to outputs for the sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.tasks.proteins.encoders import masked_mean


class PoolingHead(nn.Module):
    """A small network on the mean of the vectors and on the maxima of ``size`` projections.

    The mean describes the whole protein; a maximum notices one mutation among hundreds of sites.
    """

    def __init__(self, width: int, outputs: int, *, size: int, dropout: float) -> None:
        super().__init__()
        self.detectors = nn.Linear(width, size, bias=False)
        self.layers = nn.Sequential(
            nn.LayerNorm(width + size),
            nn.Dropout(dropout),
            nn.Linear(width + size, size),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(size, outputs),
        )

    def forward(self, hidden: Tensor, input_mask: Tensor) -> Tensor:
        # Padding becomes a copy of cls, which changes no maximum.
        filled = torch.where(input_mask.unsqueeze(-1).bool(), hidden, hidden[:, :1])
        # Pooling a channels-last image is several times faster than Tensor.max along an axis.
        image = self.detectors(filled).unsqueeze(1).permute(0, 3, 1, 2)
        maxima = functional.max_pool2d(image, image.shape[2:]).flatten(1)
        outputs: Tensor = self.layers(torch.cat([masked_mean(hidden, input_mask), maxima], -1))
        return outputs
