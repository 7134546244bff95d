"""Encoders: token ids to one vector a token, whatever the padding.

With ``causal``, a token's vector depends on no later token.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evenfeed.errors import ConfigError

_HEAD_WIDTH = 16


class Encoder(nn.Module):
    """Maps ``input_ids`` and ``input_mask``, ``[B, T]``, to ``[B, T, width]``."""

    width: int
    #: The most residues that it takes at once, if there is a limit.
    max_residues: int | None = None


class _Convolution(nn.Conv1d):
    """Along the middle axis of ``[B, T, width]``."""

    def __init__(self, width: int, kernel_size: int, dilation: int, *, causal: bool) -> None:
        reach = (kernel_size - 1) * dilation
        self.overhang = reach if causal else (reach + 1) // 2
        super().__init__(width, width, kernel_size, dilation=dilation)

    def forward(self, hidden: Tensor) -> Tensor:
        # As an image of one row this is channels-last, which spares a copy in each direction.
        image = functional.conv2d(
            hidden.unsqueeze(1).permute(0, 3, 1, 2),
            self.weight.unsqueeze(2),
            self.bias,
            padding=(0, self.overhang),
            dilation=(1, self.dilation[0]),
        )
        return image.permute(0, 2, 3, 1).squeeze(1)[:, : hidden.shape[1]]


class ResidualConvolutions(nn.Module):
    """Dilation doubles from 1 to 8 and starts again.

    Unless ``causal``, the sequence's mean joins in half-way: a protein's overall class says much
    about each residue, and lies beyond the reach of the convolutions.
    """

    def __init__(
        self, width: int, *, depth: int, kernel_size: int, dropout: float, causal: bool = False
    ) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth))
        self.convolutions = nn.ModuleList(
            _Convolution(width, kernel_size, 2 ** (layer % 4), causal=causal)
            for layer in range(depth)
        )
        self.summary = nn.Linear(width, width) if depth > 1 and not causal else None
        self.dropout = nn.Dropout(dropout)
        self.final_norm = nn.LayerNorm(width)

    def forward(self, hidden: Tensor, input_mask: Tensor) -> Tensor:
        present = input_mask.unsqueeze(-1).to(hidden.dtype)
        for layer, (norm, convolution) in enumerate(
            zip(self.norms, self.convolutions, strict=True)
        ):
            if self.summary is not None and layer == len(self.norms) // 2:
                hidden = hidden + self.summary(masked_mean(hidden, input_mask))[:, None]
            hidden = hidden + self.dropout(functional.gelu(convolution(norm(hidden) * present)))
        encoded: Tensor = self.final_norm(hidden)
        return encoded


class ConvolutionalEncoder(Encoder):
    def __init__(
        self, tokens: int, *, width: int, depth: int, kernel_size: int, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.width = width
        self.embedding = nn.Embedding(tokens, width)
        self.layers = ResidualConvolutions(
            width, depth=depth, kernel_size=kernel_size, dropout=dropout, causal=causal
        )

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        encoded: Tensor = self.layers(self.embedding(input_ids), input_mask)
        return encoded


class TransformerEncoder(Encoder):
    """Pre-norm attention. One convolution stands in for position vectors, so any length works."""

    def __init__(
        self, tokens: int, *, width: int, depth: int, kernel_size: int, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        if width % _HEAD_WIDTH:
            raise ConfigError(f"width={width} must be a multiple of {_HEAD_WIDTH}, a head's width.")
        self.width, self.causal = width, causal
        self.local = ConvolutionalEncoder(
            tokens, width=width, depth=1, kernel_size=kernel_size, dropout=dropout, causal=causal
        )
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // _HEAD_WIDTH, 4 * width, dropout, batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        for module in self.layers.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0  # it would rule out the fused kernel
        self.final_norm = nn.LayerNorm(width)

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        hidden, size = self.local(input_ids, input_mask), input_ids.shape[1]
        if self.causal:  # padding is on the right, so it is hidden along with the future
            future = input_ids.new_ones(size, size, dtype=torch.bool).triu(1)
            masks = {"src_mask": future, "is_causal": True}
        else:
            masks = {"src_key_padding_mask": input_mask == 0}
        for layer in self.layers:
            hidden = layer(hidden, **masks)
        encoded: Tensor = self.final_norm(hidden)
        return encoded


class LSTMEncoder(Encoder):
    """Residual LSTM layers on one convolution; both directions unless ``causal``."""

    def __init__(
        self, tokens: int, *, width: int, depth: int, kernel_size: int, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.width = width
        self.local = ConvolutionalEncoder(
            tokens, width=width, depth=1, kernel_size=kernel_size, dropout=dropout, causal=causal
        )
        self.forwards = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(depth))
        self.backwards = nn.ModuleList(
            nn.LSTM(width, width, batch_first=True) for _ in range(0 if causal else depth)
        )
        self.dropout = nn.Dropout(dropout)
        self.final_norm = nn.LayerNorm(width)

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        hidden = self.local(input_ids, input_mask)
        # Mirroring each row within its length is several times faster than packed sequences.
        steps = torch.arange(input_ids.shape[1], device=input_ids.device)
        mirror = (input_mask.sum(1, keepdim=True) - 1 - steps) % len(steps)
        mirror = mirror.unsqueeze(-1).expand_as(hidden)
        for layer, lstm in enumerate(self.forwards):
            update = lstm(hidden)[0]
            if self.backwards:
                backward = self.backwards[layer](hidden.gather(1, mirror))[0]
                update = update + backward.gather(1, mirror)
            hidden = hidden + self.dropout(update)
        encoded: Tensor = self.final_norm(hidden)
        return encoded


def masked_mean(hidden: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of ``[B, T, width]`` over the places where ``mask`` is set."""
    weights = mask / mask.sum(1, keepdim=True)
    return (weights.to(hidden.dtype).unsqueeze(1) @ hidden).squeeze(1)


def residue_mask(input_mask: Tensor) -> Tensor:
    """Return ``input_mask`` as booleans, without cls and sep."""
    return functional.pad(input_mask[:, 2:], (1, 1)).bool()
