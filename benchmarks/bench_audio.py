"""Audio captioning batches of 32 clips with 500 to 1,000 frames.

The peer pads one sequence for each codebook through transformers' ``DataCollatorForSeq2Seq``, as
EnCLAP's collator does; it is ``tests/audio/reference.py``, not EnCLAP's code. Clips are real
EnCodec arrays of 8 codebooks, doubled to 16. Both sides get the same examples, and their tensors
are checked equal before timing.

The loader rows time an epoch, with persistent workers on both sides. The peer is a ``DataLoader``
over examples that lie ready in memory, while evenfeed also reads its store and draws the masks.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.harness import Result, median_seconds, real_data
from evenfeed.datamodules import AudioCaptioningDataModule, DataCollatorForEnClapBart
from tests.audio.files import only, write_codes
from tests.audio.reference import PerCodebookCollator, assert_same_batch, example, padding_tokenizer

BATCH_SIZE = 32
BATCHES_IN_AN_EPOCH = 12


def _clips() -> list[Any]:
    arrays = map(np.load, sorted((real_data() / "audio/encodec_bark/codes").glob("*.npy")))
    return [np.tile(codes, 2) for codes in arrays if 500 <= len(codes) <= 1000][:BATCH_SIZE]


def _result(what: str, seconds: dict[str, float], batches: int = 1) -> Result:
    ms = {name: 1000 * value / batches for name, value in seconds.items()}
    return Result(
        what=what,
        result=f"{ms['peer'] / ms['ours']:.{0 if ms['peer'] > 10 * ms['ours'] else 1}f}x",
        detail=f"{ms['ours']:.2f} ms against {ms['peer']:,.0f} ms a batch",
        floor=f"{ms['floor']:.2f} ms" if "floor" in ms else "",
    )


def _collation(kind: str, examples: list[dict[str, Any]]) -> Result:
    ours, peer = DataCollatorForEnClapBart(padding_tokenizer()), PerCodebookCollator()
    batch = ours(examples)
    assert_same_batch(batch, peer(examples))
    seconds = median_seconds(
        7,
        ours=lambda: ours(examples),
        peer=lambda: peer(examples),
        floor=lambda: np.full(sum(tensor.nbytes for tensor in batch.values()) // 8, 1, np.int64),
    )
    return _result(f"EnCLAP collator, examples as {kind}", seconds)


def _epoch(options: dict[str, Any], num_workers: int) -> Result:
    workers: dict[str, Any] = {"num_workers": num_workers, "persistent_workers": num_workers > 0}
    data = AudioCaptioningDataModule(**options, **workers, batch_size=BATCH_SIZE)
    dataset, ours = only(data, "train"), data.train_dataloader()
    dataset.set_epoch(0)
    examples: Any = [dataset[index] for index in range(len(dataset))]
    collate = PerCodebookCollator()
    assert_same_batch(dataset.batch(np.arange(BATCH_SIZE)), collate(examples[:BATCH_SIZE]))
    peer = DataLoader(examples, BATCH_SIZE, True, collate_fn=collate, **workers)
    seconds = median_seconds(
        3, ours=lambda: sum(1 for _ in ours), peer=lambda: sum(1 for _ in peer)
    )
    data.teardown()
    return _result(f"Audio captioning epoch, {num_workers} workers", seconds, BATCHES_IN_AN_EPOCH)


def run() -> Iterator[Result]:
    torch.set_num_threads(1)
    clips, random = _clips(), np.random.default_rng(0)
    examples = [example(codes, random) for codes in clips]
    yield _collation("arrays", examples)
    yield _collation("lists", [{k: v.tolist() for k, v in each.items()} for each in examples])
    with tempfile.TemporaryDirectory() as folder:
        options = write_codes(Path(folder), clips * BATCHES_IN_AN_EPOCH)
        for num_workers in (0, 2):
            yield _epoch({**options, "cache_dir": Path(folder, "cache")}, num_workers)
