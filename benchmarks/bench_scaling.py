"""How packing, planning, the leak audit and memory grow with the number of sequences.

The input is simulated: random sequences of 30 to 130 residues with a number each, as CSV. Times
are CPU seconds of this process, with an empty cache and compiled kernels. The small size is the
mean of five runs before the large one and five after, so that both are timed for equally long: one
short run may or may not meet a full garbage collection, which takes a third of it. The audit is the
thorough one, on a random split of data in which every fiftieth sequence is a point mutant of
another. Private memory is a process's anonymous resident pages (Linux's ``RssAnon``), which leaves
out the mapped store that all processes share. It is read in a new process for each size, during an
epoch with two workers.
"""

import json
import multiprocessing
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Result
from evenfeed.datamodules import SequenceRegressionDataModule

_LETTERS = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)
_BLOCK = 10_000


def _simulate(folder: Path, count: int) -> Path:
    generator, path = np.random.default_rng(0), folder / f"{count}.csv"
    with path.open("wb") as file:
        file.write(b"sequence,label\n")
        for start in range(0, count, _BLOCK):
            rows = _LETTERS[generator.integers(20, size=(min(_BLOCK, count - start), 130))]
            lengths = generator.integers(30, 131, len(rows))
            rows[1::50], lengths[1::50] = rows[::50], lengths[::50]
            rows[1::50, 15] = ord("X")
            file.writelines(
                b"%s,%d.5\n" % (row[:length].tobytes(), length)
                for row, length in zip(rows, lengths.tolist(), strict=True)
            )
    return path


def _pack_and_plan_seconds(path: Path, cache: Path) -> float:
    shutil.rmtree(cache, ignore_errors=True)
    start = time.process_time()
    data = SequenceRegressionDataModule(train=path, split="none", cache_dir=cache)
    next(iter(data.train_dataloader()))
    return time.process_time() - start


def _audit_seconds(path: Path, cache: Path) -> float:
    data = SequenceRegressionDataModule(train=path, cache_dir=cache)
    data.splits()
    start = time.process_time()
    if not any(found.count for found in data.overlaps(thorough=True) if not found.exact):
        raise RuntimeError("The audit missed the mutants.")
    return time.process_time() - start


def _growth(what: str, seconds: Callable[[Path], float], small: Path, large: Path) -> Result:
    before = [seconds(small) for _ in range(5)]
    many = seconds(large)
    few = statistics.fmean([*before, *(seconds(small) for _ in range(5))])
    return Result(
        what=f"{what} simulated sequences",
        result=f"{many / few:.1f}x the time",
        detail=f"{many:.2f} s against {few:.2f} s",
    )


def _private_bytes(process: int | str | None) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"RssAnon:\s*(\d+)", status)))


def _watch_epoch(path: str, cache: str) -> dict[str, int]:
    data = SequenceRegressionDataModule(train=path, split="none", cache_dir=cache, num_workers=2)
    loader = data.train_dataloader()
    marks, main, workers = range(len(loader) // 10, len(loader) * 9 // 10, 25), [], []
    for step, _ in enumerate(loader):
        if step in marks:
            main.append(_private_bytes("self"))
            workers.append(max(_private_bytes(w.pid) for w in multiprocessing.active_children()))
    return {"main": max(main), "worker": max(workers), "growth": max(workers) - workers[0]}


def _memory(path: Path, cache: Path) -> dict[str, int]:
    command = [sys.executable, "-m", "benchmarks.bench_scaling", str(path), str(cache)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True, timeout=600
    )
    return json.loads(done.stdout)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache, warm_up = folder / "cache", _simulate(folder, 5000)
        _pack_and_plan_seconds(warm_up, cache)
        _audit_seconds(warm_up, cache)

        paths = [_simulate(folder, count) for count in (100_000, 1_000_000)]
        yield _growth(
            "pack and plan, 1 million against 100,000",
            lambda path: _pack_and_plan_seconds(path, cache / path.stem),
            *paths,
        )
        if sys.platform == "linux":
            small, large = (_memory(path, cache / path.stem) for path in paths)
            main, worker = ((large[key] - small[key]) / 900_000 for key in ("main", "worker"))
            yield Result(
                what="private memory for each added record",
                result=f"{main:.0f} bytes",
                detail=f"in the main process; {worker:.0f} in a worker, with what it inherits",
            )
            yield Result(
                what="growth of a worker's private memory through an epoch of 1 million",
                result=f"{large['growth'] / 1e6:.1f} MB",
                detail=f"of {large['worker'] / 1e6:.0f} MB, with 2 workers",
            )

        paths = [_simulate(folder, count) for count in (50_000, 500_000)]
        yield _growth(
            "leak audit, 500,000 against 50,000", lambda path: _audit_seconds(path, cache), *paths
        )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(_watch_epoch(*sys.argv[1:])))
    else:
        print(*run(), sep="\n")
