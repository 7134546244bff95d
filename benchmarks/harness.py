"""What the benchmarks share."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of the table."""

    what: str
    #: The ratio or figure, with its unit: "43x".
    result: str
    #: The measurements behind it: "41 µs against 1,760 µs a batch".
    detail: str = ""
    #: The time merely to fill output tensors of the same size.
    floor: str = ""


def median_seconds(repeats: int, **contenders: Callable[[], object]) -> dict[str, float]:
    """Time each contender after a warm-up, taking turns so that drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def real_data() -> Path:
    if not os.environ.get("EVENFEED_TEST_DATA"):
        sys.exit("Set EVENFEED_TEST_DATA to the folder of real data; see docs/benchmarks.md.")
    return Path(os.environ["EVENFEED_TEST_DATA"]).resolve()
