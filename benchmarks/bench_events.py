"""Event files: jets a second, memory and decoding, on the simulated jets repeated to 504,000.

The set is 12 Parquet files of one class each, in row groups of 1,000, read from the page cache
with jets.yaml. Both loaders shuffle and make every batch of 512 jets for one epoch; their tensors
are first checked equal on the validation files. weaver-core gets ``fetch_step=0.1``, which suits
these files, and both keep their threads. The floor is pyarrow decoding the same columns of every
row group and nothing else, on one thread and on its own threads.

Memory is the peak resident size of a fresh process after one epoch, on the whole set and on a tenth
of it.
"""

import logging
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader

from benchmarks.harness import Result, median_seconds, real_data
from evenfeed.datamodules import ShardedFilesDataModule
from evenfeed.samplers.dealing import Placement, deal_training

CLASSES = ("QCD", "Top", "Wqq")
FILES_PER_CLASS = 4
ROWS_PER_FILE = 42_000
ROW_GROUP = 1000
BATCH_SIZE = 512
Groups = dict[str, list[str]]


def write_set(source: Path, folder: Path, rows_per_file: int) -> Groups:
    folder.mkdir()
    groups: Groups = {}
    for name in CLASSES:
        table = pa.concat_tables(map(pq.read_table, sorted(source.glob(f"{name}_*.parquet"))))
        groups[name] = [str(folder / f"{name}_{at}.parquet") for at in range(FILES_PER_CLASS)]
        first, *others = groups[name]
        repeated = table.take(np.arange(rows_per_file) % len(table))
        pq.write_table(
            repeated, first, row_group_size=ROW_GROUP, compression="zstd", use_dictionary=False
        )
        for other in others:
            shutil.copyfile(first, other)
    return groups


def ours(groups: Groups, config: Path, **options: Any) -> Any:
    return ShardedFilesDataModule(
        train=[f"{name}:{path}" for name, paths in groups.items() for path in paths],
        config=config,
        val_fraction=0,
        batch_size=BATCH_SIZE,
        cache_dir=config.parent / "cache",
        **options,
    )


def weaver(groups: Groups, config: Path, *, workers: int = 0, training: bool = True) -> Any:
    from weaver.utils.dataset import SimpleIterDataset

    logging.getLogger("weaver").setLevel(logging.ERROR)
    dataset = SimpleIterDataset(
        groups,
        str(config),
        for_training=training,
        fetch_step=0.1 if training else 1,
    )
    return DataLoader(dataset, batch_size=BATCH_SIZE, num_workers=workers)


def check_equal(folder: Path, config: Path) -> None:
    groups = {"_": sorted(map(str, folder.glob("*.parquet")))}
    mine = ours(groups, config, test=folder).test_dataloader()
    for got, expected in zip(mine, weaver(groups, config, training=False), strict=True):
        torch.testing.assert_close(list(got), list(expected), rtol=0, atol=0)


def drain(loader: Iterable[Any], rows: int) -> None:
    seen = sum(len(labels["_label_"]) for _, labels, _ in loader)
    # weaver's fractional ranges may repeat or lose a few rows.
    if abs(seen - rows) > rows / 1000:
        raise RuntimeError(f"{seen} rows of {rows}")


def decode_only(groups: Groups, names: list[str], *, threads: bool) -> None:
    for path in (path for paths in groups.values() for path in paths):
        file = pq.ParquetFile(path)
        for at in range(file.num_row_groups):
            file.read_row_group(at, columns=names, use_threads=threads)


def peak_megabytes(groups: Groups, config: Path) -> float:
    for _ in ours(groups, config).train_dataloader():
        pass
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # ru_maxrss would start from the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def decoded_ratio(data: Any, ranks: int) -> float:
    """Count every window's row groups, as if no worker kept any from the window before."""
    loader = data.train_dataloader()
    shards = loader.dataset.shards
    plan = deal_training(loader.planner.plan(0), ranks, seed=0, epoch=0)
    windows = [w for rank in range(ranks) for w in shards.windows(plan, Placement(rank, ranks))]
    return sum(len(window.pieces) for window in windows) / len(shards.rows)


def seconds_once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run() -> Iterator[Result]:
    events, rows = real_data() / "events", len(CLASSES) * FILES_PER_CLASS * ROWS_PER_FILE
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(shutil.copy(events / "jets.yaml", scratch))
        check_equal(events / "jets_pythia/val", config)
        large = write_set(events / "jets_pythia/train", Path(scratch, "large"), ROWS_PER_FILE)
        data = ours(large, config)
        split = data.datasets("train")["train"].split
        decode = partial(decode_only, large, split.columns(split.names))
        times = median_seconds(
            3,
            alone=partial(drain, data.train_dataloader(), rows),
            workers=partial(drain, ours(large, config, num_workers=2).train_dataloader(), rows),
            floor=partial(decode, threads=False),
            threaded=partial(decode, threads=True),
        )
        for name, workers in (("alone", 0), ("workers", 2)):
            peer = seconds_once(partial(drain, weaver(large, config, workers=workers), rows))
            yield Result(
                what=f"Jets from Parquet against weaver-core, {workers} workers",
                result=f"{peer / times[name]:.1f}x",
                detail=f"{rows / times[name]:,.0f} against {rows / peer:,.0f} jets a second",
                floor=(
                    f"{times['floor'] / times[name]:.0%} of pyarrow's speed on one thread, "
                    f"{times['threaded'] / times[name]:.0%} on all"
                ),
            )
        small = write_set(events / "jets_pythia/train", Path(scratch, "small"), ROWS_PER_FILE // 10)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            low, high = pool.map(peak_megabytes, [small, large], [config] * 2)
        yield Result(
            what="Peak memory on ten times the jets",
            result=f"{high / low:.2f}x",
            detail=f"{high:,.0f} MB against {low:,.0f} MB",
        )
        yield Result(
            what="Row groups decoded in an epoch over those needed, 8 ranks",
            result=f"{decoded_ratio(data, 8):.2f}x",
            detail=f"{decoded_ratio(data, 1):.2f}x on one rank; both are upper bounds",
        )
