"""A ``DataLoader`` whose workers know the epoch, so draws do not depend on their number."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from evenfeed.errors import ConfigError
from evenfeed.samplers.handover import Inbox, Outbox
from evenfeed.samplers.randomness import below, new_stream

_ORDER = 14


class _Collator:
    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make
        #: Only the workers' copies keep one.
        self.outbox: Outbox | None = None
        self.next_epoch = 0
        # Shared, since persistent workers keep the copy of this object that they started with.
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch = epoch

    def __call__(self, indices: Any) -> Any:
        batch = self.make(np.array(indices, np.int64, ndmin=1), epoch=int(self.epoch))
        return self.outbox.pack([batch]) if self.outbox else batch


class GraphLoader(DataLoader[Any]):
    """Each training pass is the next epoch, unless one is announced; evaluation never changes.

    Subclasses keep each argument under its own name: Lightning rebuilds loaders from those.
    """

    def __init__(
        self,
        num_records: int,
        make: Callable[..., Any],
        *,
        is_training: bool,
        seed: int,
        options: dict[str, Any],
    ) -> None:
        if not isinstance(options.pop("collate_fn", None), _Collator | None):
            raise ConfigError(
                "This sampler makes its own batches. Use transform=, not collate_fn=."
            )
        options.pop("dataset", None)
        self._collator, self._is_training, self._seed = _Collator(make), is_training, seed
        self._inbox: Inbox | None = None
        self._sampler_epoch: int | None = None
        self._seeds_order = options.get("generator") is None
        if self._seeds_order:
            options["generator"] = torch.Generator()
        records: Any = range(num_records)
        super().__init__(records, collate_fn=self._collator, **options)
        if type(self.sampler) in (RandomSampler, SequentialSampler):
            self.sampler.set_epoch = self._collator.set_epoch  # type: ignore[attr-defined]

    def set_epoch(self, epoch: int) -> None:
        self._collator.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, as Lightning announces the epoch after it has asked for the iterator.
        announced = getattr(self.sampler, "epoch", None)  # a DistributedSampler's
        if announced is not None and announced != (self._sampler_epoch or 0):
            self.set_epoch(announced)
        self._sampler_epoch = announced
        epoch = self._collator.next_epoch if self._is_training else 0
        self._collator.epoch.fill_(epoch)
        self.set_epoch(epoch + 1)
        if self._seeds_order:
            self._seed_order(epoch)
        yield from self._from_workers() if self.num_workers else super().__iter__()

    def _from_workers(self) -> Iterator[Any]:
        inbox = self._inbox or Inbox()
        self._inbox = inbox if self.persistent_workers else None
        self._collator.outbox = Outbox(inbox)
        parcels = super().__iter__()
        self._collator.outbox = None
        for parcel in parcels:
            yield from parcel

    def _seed_order(self, epoch: int) -> None:
        # The loader draws from its generator only when it starts workers, so the order has its own.
        if isinstance(self.sampler, RandomSampler) and self.sampler.generator is not None:
            seed = below(new_stream(self._seed, epoch, 0, _ORDER), 2**53)
            self.sampler.generator = torch.Generator().manual_seed(seed)
