"""EnCLAP's network: BART on summed codebook embeddings and a clip vector."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BartConfig, BartForConditionalGeneration, GenerationConfig

from evenfeed.datamodules.audio.kernels import END_ID, IGNORE_INDEX, PAD_ID, START_ID

_SPECIAL_IDS: dict[str, Any] = {
    "bos_token_id": START_ID,
    "pad_token_id": PAD_ID,
    "eos_token_id": END_ID,
    "decoder_start_token_id": END_ID,
}


def new_bart(
    *, vocab_size: int, positions: int, width: int, depth: int, heads: int, dropout: float
) -> Any:
    layers = {"layers": depth, "attention_heads": heads, "ffn_dim": 4 * width}
    both_sides: dict[str, Any] = {
        f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in layers.items()
    }
    config = BartConfig(
        vocab_size=vocab_size,
        max_position_embeddings=positions,
        d_model=width,
        dropout=dropout,
        # BART's 0.02 suits a width of 768 or more; a narrow model would start nearly deaf.
        init_std=0.02 * max(768 / width, 1) ** 0.5,
        **both_sides,
        **_SPECIAL_IDS,
    )
    return BartForConditionalGeneration(config)


class EnClapBart(nn.Module):
    """``model(**batch)`` returns ``loss``, ``caption_loss`` and ``mcm_loss``."""

    def __init__(
        self,
        bart: Any,
        *,
        num_rvq: int,
        codebook_size: int,
        vector_width: int,
        label_smoothing: float,
        mcm_weight: float,
    ) -> None:
        super().__init__()
        width = bart.config.d_model
        self.bart = bart.train()
        # A pretrained model's own settings are for summaries, and would override unset ones.
        self.bart.generation_config = GenerationConfig(forced_bos_token_id=START_ID, **_SPECIAL_IDS)
        self.label_smoothing, self.mcm_weight = label_smoothing, mcm_weight
        # Each codebook has one more entry: the mask, which unlike padding is attended and learns.
        self.code_embeddings = nn.Parameter(
            torch.randn(num_rvq, codebook_size + 1, width) * bart.config.init_std / num_rvq**0.5
        )
        self.clip_projection = nn.Linear(vector_width, width)
        self.code_heads = nn.ModuleList(nn.Linear(width, codebook_size) for _ in range(num_rvq))

    @torch.no_grad()
    def embed_like(self, codebooks: Tensor) -> None:
        """Start from a projection of the codec's centres, so that like sounds start alike."""
        num_rvq, _, bands = codebooks.shape
        projection = torch.randn(bands, self.code_embeddings.shape[-1])
        embeddings = codebooks @ projection
        scale = self.code_embeddings.std() * num_rvq**0.5 / embeddings[0].std().clamp(min=1e-6)
        self.code_embeddings[:, :-1] = embeddings * scale

    def embed(self, input_ids: Tensor, encodec_mask: Tensor, clap_embedding: Tensor) -> Tensor:
        """Return what BART's encoder takes, before it adds positions."""
        encoder, (num_rvq, entries, width) = self.bart.model.encoder, self.code_embeddings.shape
        first_entries = torch.arange(num_rvq, device=input_ids.device) * entries
        frames = functional.embedding_bag(
            (input_ids + first_entries).flatten(0, 1),
            self.code_embeddings.view(-1, width),
            mode="sum",
        ).unflatten(0, input_ids.shape[:2])
        is_code = encodec_mask.bool()
        words = encoder.embed_tokens(input_ids[..., 0].masked_fill(is_code, PAD_ID))
        rows = torch.where(is_code[..., None], frames, words)
        # The clip vector has no position, so take away the one that the encoder will add.
        positions = encoder.embed_positions
        clip = self.clip_projection(clap_embedding) - positions.weight[positions.offset]
        return torch.cat([clip[:, None], rows[:, 1:]], 1)

    def _encode(
        self, input_ids: Tensor, attention_mask: Tensor, encodec_mask: Tensor, vector: Tensor
    ) -> Any:
        rows = self.embed(input_ids, encodec_mask, vector)
        return self.bart.model.encoder(inputs_embeds=rows, attention_mask=attention_mask)

    def _logits(self, encoded: Tensor, attention_mask: Tensor, labels: Tensor) -> Tensor:
        return self.bart(
            encoder_outputs=(encoded,),
            attention_mask=attention_mask,
            decoder_input_ids=self.bart.prepare_decoder_input_ids_from_labels(labels),
            use_cache=False,
        ).logits

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        encodec_mask: Tensor,
        clap_embedding: Tensor,
        labels: Tensor,
        mcm_labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        encoded = self._encode(input_ids, attention_mask, encodec_mask, clap_embedding)[0]
        caption_loss = functional.cross_entropy(
            self._logits(encoded, attention_mask, labels).flatten(0, 1),
            labels.flatten(),
            label_smoothing=self.label_smoothing,
        )
        if mcm_labels is None:
            mcm_labels = torch.full_like(input_ids, IGNORE_INDEX)
        mcm_loss = self._masked_code_loss(encoded, mcm_labels)
        loss = caption_loss + self.mcm_weight * mcm_loss
        return {"loss": loss, "caption_loss": caption_loss, "mcm_loss": mcm_loss}

    def _masked_code_loss(self, encoded: Tensor, mcm_labels: Tensor) -> Tensor:
        """A head without targets adds zero, and still gets the gradient that DDP waits for."""
        losses, rows = [], encoded.flatten(0, 1)
        for book, head in enumerate(self.code_heads):
            targets = mcm_labels[..., book].flatten()
            masked = (targets != IGNORE_INDEX).nonzero()[:, 0]
            logits = head(rows.index_select(0, masked))
            total = functional.cross_entropy(logits, targets[masked], reduction="sum")
            losses.append(total / max(len(masked), 1) / 2 ** (book + 1))
        return torch.stack(losses).sum()

    @torch.no_grad()
    def caption(
        self, batch: dict[str, Any], *, num_beams: int, max_tokens: int
    ) -> tuple[Tensor, Tensor]:
        """Return each clip's best caption by beam search, and its probability."""
        attention_mask = batch["attention_mask"]
        outputs = self._encode(
            batch["input_ids"], attention_mask, batch["encodec_mask"], batch["clap_embedding"]
        )
        encoded = outputs[0]  # the search repeats ``outputs`` in place, for each beam
        tokens = self.bart.generate(
            encoder_outputs=outputs,
            attention_mask=attention_mask,
            num_beams=num_beams,
            max_length=max_tokens + 1,
        )[:, 1:]
        is_end = tokens == END_ID
        labels = tokens.masked_fill(is_end.cumsum(1) > is_end, IGNORE_INDEX)
        logits = self._logits(encoded, attention_mask, labels).float()
        surprise = functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
        return tokens, (-surprise.sum(1)).exp()
