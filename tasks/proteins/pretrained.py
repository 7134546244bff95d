"""A pretrained protein language model from transformers, frozen or fine-tuned."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import xxhash
from torch import Tensor

from evenfeed.datamodules.storage import hub
from evenfeed.errors import ConfigError
from evenfeed.tasks.proteins.encoders import Encoder

# ESM's position table keeps two places for padding, and cls and sep take two more.
_RESERVED_POSITIONS = 4


class PretrainedEncoder(Encoder):
    """With ``language_head`` its vectors are the logits of its own masked-token head.

    A frozen model's vectors are kept in memory as float16, up to ``cache_bytes``, so that it
    runs once for each sequence and not once in each epoch.
    """

    def __init__(self, name: str, *, frozen: bool, language_head: bool, cache_bytes: int) -> None:
        super().__init__()
        self.frozen, self.language_head = frozen, language_head
        self.model, missing = _load(name, language_head)
        config = self.model.config
        self.width = config.vocab_size if language_head else config.hidden_size
        if positions := getattr(config, "max_position_embeddings", None):
            self.max_residues = positions - _RESERVED_POSITIONS
        used = self._used_parameters()
        if untrained := sorted(used & missing):
            raise ConfigError(
                f"{name} has no weights for {untrained[0]} and {len(untrained) - 1} more. Use a "
                "model that was saved whole."
            )
        # DDP waits for a gradient from every trainable parameter, as of an unused pooler.
        for key, parameter in self.model.named_parameters():
            parameter.requires_grad_(key in used)
        if frozen:
            self.model.base_model.requires_grad_(False)
        self.model.train()
        self._cache_bytes = cache_bytes if frozen and not language_head else 0
        self._forget()
        self.register_load_state_dict_pre_hook(PretrainedEncoder._forget_if_changed)

    def forward(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        if self.frozen:
            self.model.base_model.eval()
        if not self._cache_bytes:
            return self._run(input_ids, input_mask)
        lengths = input_mask.sum(1).tolist()
        tokens = input_ids.cpu().numpy()
        keys = [xxhash.xxh3_128_digest(tokens[row, :n].tobytes()) for row, n in enumerate(lengths)]
        rows = {row: self._kept[key] for row, key in enumerate(keys) if key in self._kept}
        if new := [row for row in range(len(keys)) if row not in rows]:
            # Rounded whether kept or not, so that results do not depend on the cache's size.
            vectors = self._run(input_ids[new], input_mask[new]).half().cpu()
            for row, padded in zip(new, vectors, strict=True):
                rows[row] = padded[: lengths[row]]
                self._keep(keys[row], rows[row])
        batch = torch.zeros(*input_ids.shape, self.width)
        for row, vectors in rows.items():
            batch[row, : len(vectors)] = vectors
        return batch.to(input_ids.device, self.model.dtype)

    def _keep(self, key: bytes, vectors: Tensor) -> None:
        if self._kept_bytes + vectors.nbytes <= self._cache_bytes:
            self._kept[key] = vectors.clone()
            self._kept_bytes += vectors.nbytes

    def _forget(self) -> None:
        self._kept: dict[bytes, Tensor] = {}
        self._kept_bytes = 0

    def _forget_if_changed(self, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        if self._kept and any(
            not torch.equal(value.cpu(), weights.get(key, value).cpu())
            for key, value in self.state_dict(prefix=prefix).items()
        ):
            self._forget()

    def _run(self, input_ids: Tensor, input_mask: Tensor) -> Tensor:
        vectors: Tensor = self.model(input_ids=input_ids, attention_mask=input_mask)[0]
        return vectors

    def _used_parameters(self) -> set[str]:
        parameters = dict(self.model.named_parameters())
        probe = torch.ones(1, 3, dtype=torch.int64)
        with torch.enable_grad():
            total = self._run(probe, probe).sum()
            gradients = torch.autograd.grad(total, list(parameters.values()), allow_unused=True)
        return {key for key, found in zip(parameters, gradients, strict=True) if found is not None}


def _load(name: str, language_head: bool) -> tuple[Any, set[str]]:
    """Return the model, and the parameters for which its files had no weights."""
    from transformers import AutoModel, AutoModelForMaskedLM

    kind: Any = AutoModelForMaskedLM if language_head else AutoModel
    with hub.loading("model.pretrained", name), _quiet_transformers():
        model, report = kind.from_pretrained(
            hub.local_name(name),
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
    return model, set(report["missing_keys"])


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Its report on heads that we do not use would only alarm; missing weights are checked."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
