"""An epoch's plan, and the interface of the samplers that make one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import NDArray

from evenfeed.errors import require_count

Indices = NDArray[np.int64]

# Keys of ``Sampler.settings`` that are no option of a DataModule. Checkpoints hold them.
GLOBAL_BATCH = "global_batch"
RANKS = "ranks"


@dataclass(frozen=True, eq=False)
class Plan:
    """Batches in the order of their use: batch ``b`` is ``order[starts[b]:stops[b]]``.

    ``order=None`` stands for 0, 1, 2, ... and takes no memory for each record.
    """

    order: NDArray[np.integer] | None
    starts: Indices
    stops: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, batch: int) -> Indices:
        start, stop = self.starts[batch], self.stops[batch]
        if self.order is None:
            return np.arange(start, stop)
        return self.order[start:stop].astype(np.int64)

    @property
    def sizes(self) -> Indices:
        return self.stops - self.starts

    @cached_property
    def positions(self) -> Indices:
        """Records that precede each batch, and lastly their total."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def num_records(self) -> int:
        return int(self.positions[-1])

    @cached_property
    def digest(self) -> str:
        """Identify the sequence of records, however consecutive batches divide it."""
        hasher = xxhash.xxh3_128()
        if self.order is not None:
            hasher.update(self.order.data)
        jumps = np.flatnonzero(self.starts[1:] != self.stops[:-1])
        hasher.update(self.starts[jumps + 1].data)
        return hasher.hexdigest()

    def select(self, batches: NDArray[np.integer] | slice) -> "Plan":
        return Plan(self.order, self.starts[batches], self.stops[batches])

    def after(self, num_records: int) -> "Plan":
        """Return what is left once the first ``num_records`` have been used."""
        if num_records == 0:
            return self
        first = int(np.searchsorted(self.positions, num_records, side="right")) - 1
        starts = self.starts[first:].copy()
        starts[:1] += num_records - self.positions[first]
        return Plan(self.order, starts, self.stops[first:])


class Sampler(ABC):
    """Makes each epoch's plan without regard to ranks, always with as many batches.

    It also serves as the ``batch_sampler`` of a plain ``DataLoader`` in one process; every pass
    is then a new epoch.
    """

    #: Evaluation batches are not split to even the ranks, as results depend on their members.
    keeps_batches_whole = False

    def __init__(self, num_records: int, num_batches: int, *, seed: int) -> None:
        require_count("seed", seed, minimum=0)
        self.num_records = num_records
        self.num_batches = num_batches
        self.seed = seed
        self._epoch = 0

    @abstractmethod
    def plan(self, epoch: int) -> Plan: ...

    @abstractmethod
    def settings(self, world_size: int) -> dict[str, int | None]:
        """Return what must stay as it is within an epoch, named as a user would set it."""

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self.num_batches

    def __iter__(self) -> Iterator[list[int]]:
        plan = self.plan(self._epoch)
        self._epoch += 1
        for batch in range(len(plan)):
            yield plan[batch].tolist()
