"""What protein tasks share: an encoder of their choice."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from evenfeed.errors import ConfigError, require_choice, require_count
from evenfeed.tasks.base import Task
from evenfeed.tasks.proteins import encoders
from evenfeed.tasks.proteins.pretrained import PretrainedEncoder
from evenfeed.tasks.proteins.windows import in_windows

_ENCODERS = {
    "cnn": encoders.ConvolutionalEncoder,
    "transformer": encoders.TransformerEncoder,
    "lstm": encoders.LSTMEncoder,
}


@dataclass(kw_only=True, eq=False, repr=False)
class ProteinTask(Task):
    #: "cnn", "transformer", "lstm" or "pretrained".
    encoder: str = "cnn"
    #: These four shape the encoder or, above a pretrained one, the layers that are added to it.
    width: int = 64
    depth: int = 4
    kernel_size: int = 5
    dropout: float = 0.0
    lr: float = 3e-3
    #: The transformers name or folder of a pretrained encoder; the data needs its tokenizer.
    pretrained: str = "facebook/esm2_t6_8M_UR50D"
    frozen: bool = True
    #: The learning rate of pretrained weights.
    pretrained_lr: float = 5e-5
    #: Memory, in each process, for the vectors of a frozen encoder.
    feature_cache_gb: float = 4.0

    causal: ClassVar[bool] = False
    #: Whether a pretrained encoder comes with its head for masked tokens.
    uses_language_head: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("encoder", self.encoder, (*_ENCODERS, "pretrained"))
        require_count("width", self.width)
        require_count("depth", self.depth, minimum=0)
        require_count("kernel_size", self.kernel_size)
        if not 0 <= self.dropout < 1:
            raise ConfigError(f"dropout={self.dropout} must be at least 0 and below 1.")
        self.backbone: encoders.Encoder = (
            self._pretrained_encoder()
            if self.encoder == "pretrained"
            else _ENCODERS[self.encoder](
                self.schema["vocab_size"],
                width=self.width,
                depth=self.depth,
                kernel_size=self.kernel_size,
                dropout=self.dropout,
                causal=self.causal,
            )
        )
        limits = (self.schema.get("max_length"), self.backbone.max_residues)
        self._window = min(filter(None, limits), default=None)

    def _pretrained_encoder(self) -> PretrainedEncoder:
        if self.causal:
            raise ConfigError(
                f"{self.pretrained} reads a sequence in both directions, so it would see the "
                "residue that it is to predict. Use model=cnn, lstm or transformer, or "
                "task=masked_language_modeling."
            )
        encoder = PretrainedEncoder(
            self.pretrained,
            frozen=self.frozen,
            language_head=self.uses_language_head,
            cache_bytes=int(self.feature_cache_gb * 2**30) if self.trains else 0,
        )
        config, schema = encoder.model.config, self.schema
        if (config.vocab_size, config.pad_token_id) != (schema["vocab_size"], schema["pad_token"]):
            raise ConfigError(
                f"The data is not in the vocabulary of {self.pretrained}. Set "
                f"data.tokenizer={self.pretrained}, as model=esm2 does."
            )
        return encoder

    def encode(self, batch: dict[str, Any]) -> Tensor:
        """Return ``[B, L+2, backbone.width]``. Long sequences are windowed, never cut."""
        input_ids, input_mask = batch["input_ids"], batch["input_mask"]
        if self._window is None or input_ids.shape[1] - 2 <= self._window:
            encoded: Tensor = self.backbone(input_ids, input_mask)
            return encoded
        pad = self.schema["pad_token"]
        return in_windows(
            self.backbone, input_ids, input_mask, size=self._window, pad=pad, causal=self.causal
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        slow = set(self.backbone.parameters()) if self.encoder == "pretrained" else set()
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in trainable if parameter not in slow]},
            {
                "params": [parameter for parameter in trainable if parameter in slow],
                "lr_scale": self.pretrained_lr / self.lr if self.lr else 0.0,
            },
        ]
        groups = [group for group in groups if group["params"]]
        return torch.optim.AdamW(groups, lr=self.lr, weight_decay=self.weight_decay)


@dataclass(kw_only=True, eq=False, repr=False)
class ResidueTask(ProteinTask):
    """For targets on residues, which gain from convolutions above a pretrained encoder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder == "pretrained":
            self.projection = nn.Linear(self.backbone.width, self.width)
            self.context = encoders.ResidualConvolutions(
                self.width, depth=self.depth, kernel_size=self.kernel_size, dropout=self.dropout
            )

    def encode(self, batch: dict[str, Any]) -> Tensor:
        """Return ``[B, L+2, width]``."""
        hidden = super().encode(batch)
        if self.encoder == "pretrained":
            hidden = self.context(self.projection(hidden), batch["input_mask"])
        return hidden
