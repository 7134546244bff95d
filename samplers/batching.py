"""Batches of a fixed size, and batches of similar lengths within a token budget."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from evenfeed.errors import ConfigError, require_count
from evenfeed.samplers.plan import GLOBAL_BATCH, Indices, Plan, Sampler
from evenfeed.samplers.randomness import new_stream
from evenfeed.samplers.randomness import shuffle as shuffle_values

# Records change places only within a bucket of lengths. Its width is the price in padding of
# having other batches in each epoch; where lengths are sparse it widens, or nothing would move.
_BUCKET_WIDTH = 1.02
_SPARSE_BUCKET_WIDTH = 1.25
_SPARSE_BUCKET_RECORDS = 4
# Within each run of this many shuffled batches, equally full ones stand together. The ranks of a
# step then wait little for each other, though the plan does not know how many there are.
_BALANCED_RUN = 64
_RECORD_ORDER, _BATCH_ORDER = 1, 2


def _index_type(num_records: int) -> type[np.signedinteger]:
    return np.int32 if num_records < 2**31 else np.int64


class FixedSizeSampler(Sampler):
    """Batches of ``batch_size`` records; the last may be smaller."""

    def __init__(
        self, num_records: int, *, batch_size: int, shuffle: bool = True, seed: int = 0
    ) -> None:
        require_count("batch_size", batch_size)
        super().__init__(num_records, -(-num_records // batch_size), seed=seed)
        self.batch_size = batch_size
        self.shuffle = shuffle

    def plan(self, epoch: int) -> Plan:
        order = None
        if self.shuffle:
            order = np.arange(self.num_records, dtype=_index_type(self.num_records))
            shuffle_values(new_stream(self.seed, epoch, 0, _RECORD_ORDER), order)
        starts = np.arange(0, self.num_records, self.batch_size)
        return Plan(order, starts, np.minimum(starts + self.batch_size, self.num_records))

    def settings(self, world_size: int) -> dict[str, int | None]:
        return {GLOBAL_BATCH: self.batch_size * world_size}


class TokenBudgetSampler(Sampler):
    """Batches of similar lengths with ``records * longest ** power <= max_tokens``.

    ``batch_size`` also caps the records of a batch. A record beyond the budget is refused, or
    with ``allow_oversize`` gets a batch to itself.
    """

    def __init__(
        self,
        lengths: ArrayLike,
        *,
        max_tokens: int,
        batch_size: int | None = None,
        power: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        allow_oversize: bool = False,
    ) -> None:
        require_count("max_tokens", max_tokens)
        require_count("batch_size", batch_size)
        lengths = np.asarray(lengths, dtype=np.int32)
        if len(lengths) and lengths.min() < 0:
            raise ConfigError(f"Record {lengths.argmin()} has a negative length.")
        longest = int(lengths.max(initial=0))
        if longest**power > max_tokens and not allow_oversize:
            raise ConfigError(
                f"Record {lengths.argmax()} costs {longest**power} tokens but "
                f"max_tokens={max_tokens}. Raise max_tokens or shorten the record."
            )
        self.max_tokens = max_tokens
        self.batch_size = batch_size
        self.shuffle = shuffle
        self._by_length = np.empty(len(lengths), _index_type(len(lengths)))
        counts = _sort_by_length(lengths, longest, self._by_length)
        self._bucket_stops, costs = _buckets(counts, power, max_tokens, widen=shuffle)
        # Cut by each bucket's longest member, so that the cuts fit every epoch's shuffle.
        capacities = np.clip(max_tokens // costs, 1, batch_size)
        self._bounds = _cut(self._bucket_stops, capacities)
        last_buckets = np.searchsorted(self._bucket_stops, self._bounds[1:])
        self._batch_costs = costs[last_buckets] * np.diff(self._bounds)
        super().__init__(len(lengths), len(self._bounds) - 1, seed=seed)

    def plan(self, epoch: int) -> Plan:
        plan = Plan(self._by_length, self._bounds[:-1], self._bounds[1:])
        if not self.shuffle:
            return plan
        order = self._by_length.copy()
        stream = new_stream(self.seed, epoch, 0, _RECORD_ORDER)
        for bucket in np.split(order, self._bucket_stops[:-1]):
            shuffle_values(stream, bucket)
        batches = np.arange(len(plan), dtype=order.dtype)
        shuffle_values(new_stream(self.seed, epoch, 0, _BATCH_ORDER), batches)
        _balance(batches, self._batch_costs)
        return Plan(order, plan.starts[batches], plan.stops[batches])

    def settings(self, world_size: int) -> dict[str, int | None]:
        return {"max_tokens": self.max_tokens, "batch_size": self.batch_size}


@njit(cache=True)
def _sort_by_length(lengths: NDArray[np.int32], longest: int, out: NDArray[np.integer]) -> Indices:
    """Fill ``out`` by a stable counting sort; return the number of records of each length."""
    counts = np.zeros(longest + 1, np.int64)
    for length in lengths:
        counts[length] += 1
    slots = np.cumsum(counts) - counts
    for record, length in enumerate(lengths):
        out[slots[length]] = record
        slots[length] += 1
    return counts


def _balance(batches: NDArray[np.integer], costs: Indices) -> None:
    """Sort each run by cost, up and down in turn, so that steps across two runs are even too."""
    # A single run would put a small set's batches in the same order in every epoch.
    size = max(min(_BALANCED_RUN, len(batches) // 4), 1)
    for number, start in enumerate(range(0, len(batches), size)):
        run = batches[start : start + size]
        run[:] = run[np.argsort(costs[run] * (-1) ** number, kind="stable")]


def _buckets(counts: Indices, power: int, budget: int, *, widen: bool) -> tuple[Indices, Indices]:
    """Return where each bucket ends among the sorted records, and its highest cost."""
    sizes: list[int] = []
    costs: list[int] = []
    lowest = 0
    for length in np.flatnonzero(counts).tolist():
        cost = max(length, 1) ** power
        is_sparse = bool(sizes) and sizes[-1] < _SPARSE_BUCKET_RECORDS
        width = _SPARSE_BUCKET_WIDTH if is_sparse else _BUCKET_WIDTH
        if not widen or cost > min(lowest * width, budget):
            sizes.append(0)
            costs.append(0)
            lowest = cost
        sizes[-1] += int(counts[length])
        costs[-1] = cost
    return np.cumsum(sizes, dtype=np.int64), np.array(costs, np.int64)


@njit(cache=True)
def _cut(bucket_stops: Indices, capacities: Indices) -> Indices:
    """Return batch bounds. Filling from the longest record leaves the one short batch cheap."""
    bucket = len(bucket_stops) - 1
    bounds = [bucket_stops[bucket] if bucket >= 0 else 0]
    while bounds[-1] > 0:
        while bucket > 0 and bucket_stops[bucket - 1] >= bounds[-1]:
            bucket -= 1
        bounds.append(max(bounds[-1] - capacities[bucket], 0))
    return np.array(bounds[::-1], np.int64)
