"""Encoders: token ids to one vector a token, whatever the padding."""

from torch import Tensor, nn
from torch.nn import functional


class ConvolutionalEncoder(nn.Module):
    """Residual convolutions whose dilation doubles from 1 to 8 and starts again."""

    def __init__(
        self, vocab_size: int, *, width: int, depth: int, kernel_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.width = width
        self.embedding = nn.Embedding(vocab_size, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth))
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, kernel_size, padding="same", dilation=2 ** (layer % 4))
            for layer in range(depth)
        )
        self.dropout = nn.Dropout(dropout)
        self.final_norm = nn.LayerNorm(width)

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        present = input_mask.unsqueeze(-1).to(self.embedding.weight.dtype)
        hidden = self.embedding(input_ids)
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            update = convolution((norm(hidden) * present).transpose(1, 2)).transpose(1, 2)
            hidden = hidden + self.dropout(functional.gelu(update))
        encoded: Tensor = self.final_norm(hidden)
        return encoded
