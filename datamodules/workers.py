"""Runs a dataset's jobs, in this process or in workers, and returns their batches in order."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.errors import EvenfeedError
from evenfeed.samplers.handover import Inbox, Outbox


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    num_workers: int = 0
    persistent_workers: bool = False
    multiprocessing_context: str | None = None
    pin_memory: bool = False


class _JobRunner(Dataset[Any]):
    def __init__(self, dataset: BatchDataset, outbox: Outbox) -> None:
        self.dataset = dataset
        self._outbox = outbox

    def __getitem__(self, jobs: list[Any]) -> Any:
        results = map(self.dataset.load, jobs)
        if get_worker_info() is None:
            return list(results)
        try:
            return self._outbox.pack(results)
        except EvenfeedError as error:
            return error  # raised here, torch would bury the message in a traceback


class _JobQueue:
    """A sampler whose jobs can be replaced under persistent workers."""

    def __init__(self, group_size: int) -> None:
        self.group_size = group_size
        self.jobs: Iterator[Any] = iter(())

    def __iter__(self) -> Iterator[list[Any]]:
        while group := list(islice(self.jobs, self.group_size)):
            yield group


def _unchanged(result: Any) -> Any:
    return result


class _Workers(NamedTuple):
    loader: DataLoader[Any]
    inbox: Inbox


class WorkerPool:
    def __init__(self, dataset: BatchDataset, options: WorkerOptions) -> None:
        self.dataset = dataset
        self.options = options
        self._idle: list[_Workers] = []
        # Collected within a cycle, torch's queues would close before they could stop the workers.
        weakref.finalize(self, self._idle.clear)

    def run(self, jobs: Iterator[Any]) -> Iterator[Any]:
        if not self.options.num_workers and not self.options.pin_memory:
            for job in jobs:
                yield from self.dataset.load(job)
            return
        # Taking the workers keeps two passes at once from sharing one queue.
        workers = self._idle.pop() if self._idle else self._new_workers()
        workers.loader.sampler.jobs = jobs  # type: ignore[attr-defined]
        try:
            for result in workers.loader:
                if isinstance(result, EvenfeedError):
                    raise result
                for batches in result:
                    yield from batches
        finally:
            self._idle[:] = [workers] if workers.loader.persistent_workers else []

    def close(self) -> None:
        """Let persistent workers end."""
        self._idle.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPool, (self.dataset, self.options)

    def _new_workers(self) -> _Workers:
        options, inbox = self.options, Inbox()
        has_workers = options.num_workers > 0
        loader = DataLoader(
            _JobRunner(self.dataset, Outbox(inbox)),
            batch_size=None,
            sampler=_JobQueue(self.dataset.jobs_per_parcel if has_workers else 1),
            collate_fn=_unchanged,
            num_workers=options.num_workers,
            persistent_workers=options.persistent_workers and has_workers,
            multiprocessing_context=options.multiprocessing_context if has_workers else None,
            pin_memory=options.pin_memory,
            generator=torch.Generator(),  # or starting workers would shift the model's draws
        )
        return _Workers(loader, inbox)
