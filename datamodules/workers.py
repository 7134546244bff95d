"""Runs a dataset's jobs, in this process or in workers, and returns their batches in order."""

import io
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.errors import EvenfeedError

_ALIGNMENT = 64


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    num_workers: int = 0
    persistent_workers: bool = False
    multiprocessing_context: str | None = None
    pin_memory: bool = False


class _TensorPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_dense = type(value) is torch.Tensor and value.layout == torch.strided
        if is_dense and value.dtype != torch.bfloat16 and not value.requires_grad:
            return torch.from_numpy, (value.numpy(),)
        return NotImplemented


class _Parcel:
    """A job's batches in one block of shared memory.

    torch would open a block for every tensor, which costs more than making a small batch.
    """

    def __init__(self, batches: list[Any]) -> None:
        buffers: list[pickle.PickleBuffer] = []
        stream = io.BytesIO()
        _TensorPickler(stream, protocol=5, buffer_callback=buffers.append).dump(batches)
        self.structure = stream.getvalue()
        self.sizes = [buffer.raw().nbytes for buffer in buffers]
        self.starts = [0, *accumulate(size + -size % _ALIGNMENT for size in self.sizes)]
        storage = torch.UntypedStorage._new_shared(self.starts[-1] + 1)
        self.block = torch.empty(0, dtype=torch.uint8).set_(storage)
        for view, buffer in zip(self._views(), buffers, strict=True):
            view[:] = np.frombuffer(buffer.raw(), np.uint8)

    def _views(self) -> list[Any]:
        block = self.block.numpy()
        return [block[at : at + size] for at, size in zip(self.starts, self.sizes, strict=False)]

    def open(self) -> Any:
        return pickle.loads(self.structure, buffers=self._views())


class _JobRunner(Dataset[Any]):
    def __init__(self, dataset: BatchDataset, *, pack: bool) -> None:
        self.dataset = dataset
        self.pack = pack

    def __getitem__(self, job: Any) -> Any:
        try:
            batches = self.dataset.load(job)
        except EvenfeedError as error:
            if get_worker_info() is None:
                raise
            return error  # raised here, torch would bury the message in a traceback
        return _Parcel(batches) if self.pack else batches


class _JobQueue:
    """A sampler whose jobs can be replaced under persistent workers."""

    jobs: Iterable[Any] = ()

    def __iter__(self) -> Iterator[Any]:
        yield from self.jobs


def _unchanged(result: Any) -> Any:
    return result


class WorkerPool:
    def __init__(self, dataset: BatchDataset, options: WorkerOptions) -> None:
        self.dataset = dataset
        self.options = options
        self._idle: DataLoader[Any] | None = None

    def run(self, jobs: Iterable[Any]) -> Iterator[Any]:
        if not self.options.num_workers and not self.options.pin_memory:
            for job in jobs:
                yield from self.dataset.load(job)
            return
        # Taking the workers keeps two passes at once from sharing one queue.
        loader = self._new_loader() if self._idle is None else self._idle
        self._idle = None
        loader.sampler.jobs = jobs  # type: ignore[attr-defined]
        try:
            for result in loader:
                if isinstance(result, EvenfeedError):
                    raise result
                yield from result.open() if isinstance(result, _Parcel) else result
        finally:
            self._idle = loader

    def close(self) -> None:
        """Let persistent workers end."""
        self._idle = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": None}

    def _new_loader(self) -> DataLoader[Any]:
        options = self.options
        has_workers = options.num_workers > 0
        return DataLoader(
            # torch must see each tensor in order to pin it.
            _JobRunner(self.dataset, pack=has_workers and not options.pin_memory),
            batch_size=None,
            sampler=_JobQueue(),
            collate_fn=_unchanged,
            num_workers=options.num_workers,
            persistent_workers=options.persistent_workers and has_workers,
            multiprocessing_context=options.multiprocessing_context if has_workers else None,
            pin_memory=options.pin_memory,
            generator=torch.Generator(),  # or starting workers would shift the model's draws
        )
