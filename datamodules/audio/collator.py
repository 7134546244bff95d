"""EnCLAP's collator, which pads each example as one array instead of codebook by codebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import BatchEncoding, DataCollatorForSeq2Seq

from evenfeed.errors import ConfigError, DataError, require_choice, require_count

Example = Mapping[str, Any]

_REQUIRED_KEYS = ("input_ids", "encodec_mask", "clap_embedding")
_STRATEGIES = {True: "longest", False: "do_not_pad"}


@dataclass
class DataCollatorForEnClapBart(DataCollatorForSeq2Seq):
    """Pads examples of ``L x num_rvq`` codes. The tokenizer only supplies the padding side.

    ``mcm_labels`` and ``labels`` are in the batch if the examples have them. Other keys are
    dropped, and nothing is truncated.
    """

    input_pad_token_id: int = 1024
    num_rvq: int = 16

    def __post_init__(self) -> None:
        require_count("num_rvq", self.num_rvq)
        require_count("max_length", self.max_length)
        require_count("pad_to_multiple_of", self.pad_to_multiple_of)
        require_choice("padding", self._strategy, ("longest", "max_length", "do_not_pad"))
        if self._strategy == "max_length" and self.max_length is None:
            raise ConfigError("padding='max_length' needs a length. Set max_length.")

    def __call__(
        self, features: Sequence[Example], return_tensors: str | None = None
    ) -> BatchEncoding:
        return_tensors = return_tensors or self.return_tensors
        require_choice("return_tensors", return_tensors, ("pt", "np"))
        if not len(features):
            raise DataError("A batch needs at least one example.")
        codes, encodec_masks, vectors = (_column(features, key) for key in _REQUIRED_KEYS)
        self._check_codebooks(codes)
        row_shapes = [array.shape[:1] for array in codes]
        attention = [np.ones(shape, np.int64) for shape in row_shapes]
        if _any_has(features, "attention_mask"):
            attention = _column(features, "attention_mask")
        _check_shapes("attention_mask", attention, row_shapes)
        _check_shapes("encodec_mask", encodec_masks, row_shapes)
        vectors = [vector.reshape(-1) for vector in vectors]
        _check_shapes("clap_embedding", vectors, [vectors[0].shape] * len(vectors))
        has_targets = _any_has(features, "mcm_labels")
        # One block for the two large tensors: with two, the allocator returns their pages to the
        # system after each batch, and fetching them again costs five times the padding.
        block = np.empty((1 + has_targets, *self._padded_shape(codes)), np.int64)
        batch = {
            "input_ids": self._pad(codes, self.input_pad_token_id, block[0]),
            "attention_mask": self._pad(attention, 0),
            # 1 sends the padding id to the code embeddings, not to the word embeddings.
            "encodec_mask": self._pad(encodec_masks, 1),
            "clap_embedding": np.array(vectors, np.float32),
        }
        if has_targets:
            targets = _column(features, "mcm_labels")
            _check_shapes("mcm_labels", targets, [array.shape for array in codes])
            batch["mcm_labels"] = self._pad(targets, self.label_pad_token_id, block[1])
        if _any_has(features, "labels"):
            batch["labels"] = self._pad(_column(features, "labels"), self.label_pad_token_id)
        if return_tensors == "np":
            return BatchEncoding(batch)
        return BatchEncoding({key: torch.from_numpy(array) for key, array in batch.items()})

    @property
    def _strategy(self) -> str:
        padding: Any = self.padding
        return _STRATEGIES.get(padding, getattr(padding, "value", padding))

    def _check_codebooks(self, codes: Sequence[NDArray[Any]]) -> None:
        for number, array in enumerate(codes):
            if array.shape[1:] != (self.num_rvq,):
                raise DataError(
                    f"Example {number} has input_ids of shape {array.shape}, but num_rvq="
                    f"{self.num_rvq} expects (length, {self.num_rvq}). Set num_rvq to the "
                    "number of codebooks, which is the last axis."
                )

    def _padded_length(self, lengths: Sequence[int]) -> int:
        length = max(lengths)
        if self._strategy == "do_not_pad":
            if min(lengths) != length:
                raise DataError(
                    f"Lengths from {min(lengths)} to {length} cannot be stacked with "
                    "padding=False. Set padding=True."
                )
            return length
        if self._strategy == "max_length":
            length = max(length, self.max_length or 0)
        return length + -length % (self.pad_to_multiple_of or 1)

    def _padded_shape(self, arrays: Sequence[NDArray[Any]]) -> tuple[int, ...]:
        length = self._padded_length([len(array) for array in arrays])
        return len(arrays), length, *arrays[0].shape[1:]

    def _pad(
        self, arrays: Sequence[NDArray[Any]], fill: int, out: NDArray[np.int64] | None = None
    ) -> NDArray[np.int64]:
        padded = np.empty(self._padded_shape(arrays), np.int64) if out is None else out
        on_the_left = self.tokenizer.padding_side == "left"
        for row, array in zip(padded, arrays, strict=True):
            start = len(row) - len(array) if on_the_left else 0
            row[:start] = fill
            row[start : start + len(array)] = array
            row[start + len(array) :] = fill
        return padded


def _any_has(features: Sequence[Example], key: str) -> bool:
    return any(example.get(key) is not None for example in features)


def _column(features: Sequence[Example], key: str) -> list[NDArray[Any]]:
    arrays = []
    for number, example in enumerate(features):
        if example.get(key) is None:
            raise DataError(
                f"Example {number} has no {key!r}; its keys are {', '.join(example)}. Add it, or "
                "set remove_unused_columns=False if a transformers Trainer took it out."
            )
        try:
            arrays.append(np.asarray(example[key]))
        except ValueError:
            raise DataError(
                f"Example {number}: the rows of {key!r} differ in length. Make it rectangular."
            ) from None
    return arrays


def _check_shapes(
    key: str, arrays: Sequence[NDArray[Any]], shapes: Sequence[tuple[int, ...]]
) -> None:
    for number, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if array.shape != shape:
            raise DataError(
                f"Example {number} has {key} of shape {array.shape} where {shape} is expected. "
                "Correct the example."
            )
