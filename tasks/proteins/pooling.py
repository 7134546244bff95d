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
        self.mix = nn.Sequential(
            nn.LayerNorm(width + size), nn.Dropout(dropout), nn.Linear(width + size, size)
        )
        self.output = nn.Sequential(nn.GELU(), nn.Dropout(dropout), nn.Linear(size, outputs))

    def forward(self, hidden: Tensor, input_mask: Tensor, extra: Tensor | float = 0.0) -> Tensor:
        """``extra``, ``[B, size]``, is added to the hidden layer."""
        # Only the winning places get a gradient, so only they are computed with one.
        winners = hidden.flatten(0, 1).index_select(0, self._best_places(hidden, input_mask))
        maxima = (winners.view(len(hidden), -1, hidden.shape[-1]) * self.detectors.weight).sum(-1)
        pooled = torch.cat([masked_mean(hidden, input_mask), maxima], -1)
        outputs: Tensor = self.output(self.mix(pooled) + extra)
        return outputs

    @torch.no_grad()
    def _best_places(self, hidden: Tensor, input_mask: Tensor) -> Tensor:
        """Return, for each row and detector, an index into the flattened batch."""
        rows, tokens = input_mask.shape
        # Detached, or autocast would keep a copy of the weight that has no gradient.
        scores = functional.linear(hidden, self.detectors.weight.detach())
        scores[input_mask == 0] = -torch.inf
        # Pooling a channels-last image is several times faster than argmax along an axis.
        image = scores.view(rows, 1, tokens, -1).permute(0, 3, 1, 2)
        places: Tensor = functional.max_pool2d(image, (1, tokens), return_indices=True)[1]
        return (places.flatten(1) + tokens * torch.arange(rows).to(places)[:, None]).flatten()
