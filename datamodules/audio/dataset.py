"""One split of clips and captions, as EnCLAP's batches."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenfeed.datamodules.audio import kernels
from evenfeed.datamodules.audio.packing import PackedSplit
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.storage.cache import digest
from evenfeed.samplers.crops import crop
from evenfeed.samplers.plan import Indices
from evenfeed.samplers.randomness import EpochClock


@dataclass(kw_only=True, eq=False, repr=False)
class AudioCaptionDataset(BatchDataset):
    """A record is a caption in training, a clip in evaluation, and an input row in prediction.

    Indexing gives the examples that ``DataCollatorForEnClapBart`` takes.
    """

    packed: PackedSplit
    files: Sequence[str]
    role: str
    #: Also the id of masks and of padding.
    codebook_size: int
    max_frames: int
    mask_rate: float
    mask_span: int
    seed: int
    left_out: Sequence[str] = ()
    _clock: EpochClock = field(default_factory=EpochClock, init=False)

    # A batch of 32 long clips takes 8 MB.
    jobs_per_parcel = 4

    def __len__(self) -> int:
        return len(self.packed.records["clip"])

    @property
    def lengths(self) -> NDArray[np.int32]:
        """Each record's rows: its frames after cropping, and the three special ones."""
        frames = self.packed.clips.lengths("codes")[self.packed.records["clip"]]
        return np.minimum(frames, self.max_frames) + np.int32(kernels.SPECIAL_ROWS)

    @property
    def fingerprint(self) -> str:
        stores = self.packed.clips, self.packed.records
        return digest([*(store.fingerprint for store in stores), self.max_frames])

    @property
    def notes(self) -> list[str]:
        notes = list(self.left_out)
        is_long = self.packed.clips.lengths("codes") > self.max_frames
        if is_long.any():
            kept = "a new window in each epoch" if self.role == "train" else "the beginning"
            notes.append(
                f"{self._some_clips(is_long)} are cropped to {self.max_frames:,} frames: the "
                f"model hears {kept}."
            )
        if (ends_early := self.packed.clips["ends_early"]).any():
            notes.append(
                f"{self._some_clips(ends_early)} end before their files say they should, as after "
                "an interrupted copy. What is there is used."
            )
        return notes

    def _some_clips(self, chosen: NDArray[np.bool_]) -> str:
        example = self.record_id(int(chosen[self.packed.records["clip"]].argmax()))
        return f"{chosen.sum():,} clip(s), such as {example!r},"

    def labels(self) -> Mapping[str, int] | None:
        if self.role == "predict":
            return None
        counts = Counter(text for index in range(len(self)) for text in self.captions(index))
        return dict(counts.most_common())

    def record_id(self, index: int) -> str:
        return self.packed.records.text("id", index)

    def captions(self, index: int) -> list[str]:
        return list(json.loads(self.packed.records.text("captions", index)))

    def set_epoch(self, epoch: int) -> None:
        self._clock.set_epoch(epoch)

    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> dict[str, Any]:
        store, records, training = self.packed.clips, self.packed.records, self.role == "train"
        indices = np.asarray(indices, np.int64)
        if not 0 <= indices.min() <= indices.max() < len(self):
            raise IndexError("record index out of range")
        clips = records["clip"][indices]
        starts, lengths = crop(
            store.offsets("codes"), clips, indices, self.max_frames, training, self.seed, epoch
        )
        shape = len(indices), lengths.max() + kernels.SPECIAL_ROWS, store["codes"].shape[1]
        # One block for both large tensors, which the allocator then keeps between batches.
        ids, targets = np.empty((2, *shape), np.int64)
        attention, is_code = kernels.frame(ids, store["codes"], starts, lengths, self.codebook_size)
        arrays: dict[str, NDArray[Any]] = {
            "input_ids": ids,
            "attention_mask": attention,
            "encodec_mask": is_code,
            "clap_embedding": store["vector"][clips],
        }
        if training:
            masks = float(self.mask_rate), self.mask_span, self.codebook_size
            kernels.mask_spans(ids, targets, lengths, indices, *masks, self.seed, epoch)
            arrays["mcm_labels"] = targets
            arrays["labels"] = kernels.pad_captions(
                records["tokens"], records.offsets("tokens"), indices
            )
        batch: dict[str, Any] = {key: torch.from_numpy(array) for key, array in arrays.items()}
        if self.role in ("val", "test"):
            batch["captions"] = [self.captions(index) for index in indices.tolist()]
        return batch

    def __getitem__(self, index: int) -> dict[str, Any]:
        batch = self.batch(np.array([index]), epoch=self._clock.tick())
        return {key: values[0] for key, values in batch.items()}
