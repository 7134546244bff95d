"""What protein tasks share: an encoder of their choice."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from evenfeed.errors import require_choice
from evenfeed.tasks.base import Task
from evenfeed.tasks.proteins.encoders import ConvolutionalEncoder


@dataclass(kw_only=True, eq=False, repr=False)
class ProteinTask(Task):
    encoder: str = "cnn"
    width: int = 64
    depth: int = 4
    kernel_size: int = 5
    dropout: float = 0.0
    lr: float = 3e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("encoder", self.encoder, ("cnn",))
        self.backbone = ConvolutionalEncoder(
            self.schema["vocab_size"],
            width=self.width,
            depth=self.depth,
            kernel_size=self.kernel_size,
            dropout=self.dropout,
        )

    def encode(self, batch: dict[str, Any]) -> Tensor:
        """Return ``[B, L+2, width]``."""
        encoded: Tensor = self.backbone(batch["input_ids"], batch["input_mask"])
        return encoded
