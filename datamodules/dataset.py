"""What the loader and the reports need of a dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from evenfeed.errors import DataError, EvenfeedError
from evenfeed.samplers.dealing import Placement
from evenfeed.samplers.plan import Indices, Plan


class Share(NamedTuple):
    """What one rank has still to do of a dealt plan."""

    plan: Plan
    placement: Placement
    epoch: int = 0
    #: Steps of this plan that are done already.
    skip: int = 0
    #: Records of the epoch that precede this plan.
    origin: int = 0
    with_record_index: bool = False


class Job(NamedTuple):
    """One batch to make."""

    epoch: int
    indices: Indices
    position: int
    with_record_index: bool


class BatchDataset(Dataset[Any], ABC):
    """One split, which turns an array of indices into a whole batch."""

    #: Small batches travel between processes in groups. Use 1 where one batch is large or slow.
    jobs_per_parcel = 16

    #: The files that were read, for messages and reports.
    files: Sequence[str] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: Indices, *, epoch: int = 0, position: int = 0) -> Any:
        """Make a batch, as a pure function of the arguments and the dataset's seed.

        ``position`` counts the records that precede this batch in the epoch, over all ranks.
        Evaluation always passes epoch 0.
        """

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Identify the records' content, independently of paths and times."""

    @property
    def lengths(self) -> NDArray[np.int32] | None:
        """The size of each record along the padded axis, if there is one."""
        return None

    @property
    def padded_length(self) -> int | None:
        """The size of that axis, if it is fixed and not that of each batch's longest record."""
        return None

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of thing that was dropped, cut or replaced, with its count."""
        return []

    def labels(self) -> Mapping[str, int] | NDArray[np.floating] | None:
        """Return the count of each class, or the values of a numeric target."""
        return None

    def record_id(self, index: int) -> str:
        return str(index)

    def record_details(self, index: int) -> dict[str, str]:
        """Return columns of the input that predictions should repeat."""
        return {}

    def jobs(self, share: Share, *, for_workers: bool) -> Iterator[Any]:
        """Divide a share into picklable jobs for ``load``."""
        plan, (rank, world_size) = share.plan, share.placement
        positions = plan.positions + share.origin
        for batch in range(rank + share.skip * world_size, len(plan), world_size):
            yield Job(share.epoch, plan[batch], positions.item(batch), share.with_record_index)

    def load(self, job: Any) -> list[Any]:
        """Return the batches of one job."""
        epoch, indices, position, with_record_index = job
        try:
            batch = self.batch(indices, epoch=epoch, position=position)
        except EvenfeedError:
            raise
        except Exception as error:
            raise DataError(
                f"{', '.join(self.files) or type(self).__name__}: could not make a batch of "
                f"{self._culprit(indices, epoch, position)} "
                f"({type(error).__name__}: {error}). Correct or remove the record."
            ) from error
        return [self.indexed(batch, indices) if with_record_index else batch]

    def indexed(self, batch: Any, indices: Indices) -> Any:
        """Return the batch with its ``record_index``, for prediction."""
        batch["record_index"] = torch.from_numpy(indices.copy())
        return batch

    def _culprit(self, indices: Indices, epoch: int, position: int) -> str:
        for index in indices.tolist():
            try:
                self.batch(np.array([index]), epoch=epoch, position=position)
            except Exception:
                return f"record {self.record_id(index)!r} (number {index + 1})"
        return "records " + ", ".join(repr(self.record_id(index)) for index in indices.tolist())
