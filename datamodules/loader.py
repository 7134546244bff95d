"""Loaders: they run this rank's part of a plan and know how far the trainer has come.

They are deliberately no ``DataLoader``. Lightning would shard one a second time, and would start
its workers before announcing the epoch.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from evenfeed.datamodules import saved_state
from evenfeed.datamodules.dataset import BatchDataset, Share
from evenfeed.datamodules.workers import WorkerOptions, WorkerPool
from evenfeed.errors import ConfigError
from evenfeed.samplers import dealing
from evenfeed.samplers.dealing import Placement
from evenfeed.samplers.plan import RANKS, Plan, Sampler

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class Loader:
    dataset: BatchDataset
    planner: Sampler
    workers: WorkerOptions = field(default_factory=WorkerOptions)
    #: Asked late, since a loader may be made before the process group is.
    placement: Callable[[], Placement] = dealing.process_placement

    #: Lightning reads this attribute of every loader.
    batch_sampler = None

    def __post_init__(self) -> None:
        self._pool = WorkerPool(self.dataset, self.workers)

    def close(self) -> None:
        self._pool.close()

    def _run(self, share: Share) -> Iterator[Any]:
        return self._pool.run(self.dataset.jobs(share, for_workers=self.workers.num_workers > 0))


@dataclass(eq=False, repr=False, kw_only=True)
class EvaluationLoader(Loader):
    """Every record once, in the same batches on every pass."""

    with_record_index: bool = False
    #: The module takes ``None`` as the only batch of a rank that has no records.
    accepts_empty_batches: bool = False

    def __len__(self) -> int:
        rank, world_size = self.placement()
        return max(len(range(rank, len(self._dealt()), world_size)), 1)

    def __iter__(self) -> Iterator[Any]:
        plan, placement = self._dealt(), self.placement()
        if placement.rank >= len(plan):
            yield None
            return
        yield from self._run(Share(plan, placement, with_record_index=self.with_record_index))

    def _dealt(self) -> Plan:
        world_size, planner = self.placement().world_size, self.planner
        if planner.num_records < world_size and not self.accepts_empty_batches:
            raise ConfigError(
                f"{', '.join(self.dataset.files)}: {planner.num_records} record(s) cannot be "
                f"evaluated on {world_size} ranks without repeating some. Use fewer devices, or "
                "set `accepts_empty_batches = True` on a module that skips a batch of None."
            )
        none_idle = len(planner) >= world_size or self.accepts_empty_batches
        whole = planner.keeps_batches_whole and none_idle
        return dealing.deal_evaluation(planner.plan(0), world_size, whole=whole)


@dataclass(frozen=True)
class Cursor:
    """A place in training. The last two fields are zero unless ranks changed in this epoch."""

    epoch: int = 0
    step: int = 0
    #: The records that had been used when the present ranks took over, and their first step.
    origin: int = 0
    origin_step: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingLoader(Loader):
    """Every record once an epoch, in equal steps on all ranks, from a restorable cursor.

    Without ``set_epoch``, every pass is the next epoch.
    """

    strict: bool = False
    resume: str = "exact"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cursor = Cursor()
        self._restored: Cursor | None = None
        self._cursor_is_used = False
        self._has_warned = False
        self._last_plan: tuple[int, Plan] | None = None

    @property
    def sampler(self) -> "TrainingLoader":
        """Lightning announces epochs to this attribute only."""
        return self

    def set_epoch(self, epoch: int) -> None:
        restored, self._restored = self._restored, None
        self.cursor = restored if restored and restored.epoch == epoch else Cursor(epoch)
        self._cursor_is_used = False

    def __len__(self) -> int:
        """Return the steps of a whole epoch, also when resuming: Lightning subtracts the rest."""
        world_size = self.placement().world_size
        if self._leaves_out(world_size):
            self._report_remainder(world_size)
        return dealing.training_steps(self.planner.num_records, len(self.planner), world_size)

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that nothing is decided before the first batch is asked for.
        steps = len(self)
        if self._cursor_is_used or (self._restored and self.cursor.step >= steps):
            self.cursor = Cursor(self.cursor.epoch + 1)
        self._restored, self._cursor_is_used = None, True
        start, placement = self.cursor, self.placement()
        share = Share(
            self._dealt(start, placement.world_size),
            placement,
            epoch=start.epoch,
            skip=start.step - start.origin_step,
            origin=start.origin,
        )
        for step, batch in enumerate(self._run(share), start.step + 1):
            self.cursor = Cursor(start.epoch, step, start.origin, start.origin_step)
            yield batch

    def state_dict(self) -> dict[str, Any]:
        return self.state_at(self.cursor.step, finished=self.cursor.step >= len(self))

    def state_at(self, step: int, *, finished: bool) -> dict[str, Any]:
        """Return the state as it was after ``step`` steps of the present epoch."""
        cursor, world_size = self.cursor, self.placement().world_size
        return {
            "version": saved_state.VERSION,
            "epoch": cursor.epoch,
            "step": max(step, cursor.origin_step),
            "origin": cursor.origin,
            "origin_step": cursor.origin_step,
            "finished": finished,
            "world_size": world_size,
            "records_done": self._records_done(cursor, step, world_size),
            "seed": self.planner.seed,
            "settings": self._settings(world_size),
            "plan_digest": self._plan(cursor.epoch).digest,
            "data_fingerprint": self.dataset.fingerprint,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved_state.check_version(state)
        if self.resume == "exact":
            saved_state.check_run(state, self.planner.seed, self.dataset.fingerprint)
        if state["finished"] or (self.resume == "next_epoch" and state["records_done"]):
            self.restore(Cursor(state["epoch"], len(self)))
        elif state["records_done"]:
            self.restore(self._continuation(state))
        else:
            self.restore(Cursor(state["epoch"]))

    def restore(self, cursor: Cursor) -> None:
        self.cursor = self._restored = cursor
        self._cursor_is_used = False

    def _continuation(self, state: dict[str, Any]) -> Cursor:
        world_size, plan = self.placement().world_size, self._plan(state["epoch"])
        saved_state.check_epoch(state, self._settings(world_size), plan.digest, world_size)
        cursor = Cursor(state["epoch"], state["step"], state["origin"], state["origin_step"])
        if state["world_size"] == world_size:
            return cursor
        rest = plan.after(state["records_done"])
        if not dealing.can_even(rest.num_records, len(rest), world_size):
            raise saved_state.refusal(
                f"the {rest.num_records} record(s) left cannot fill {world_size} ranks",
                f"Resume on {state['world_size']} rank(s)",
            )
        step = len(self) - dealing.training_steps(rest.num_records, len(rest), world_size)
        return replace(cursor, step=step, origin=state["records_done"], origin_step=step)

    def _plan(self, epoch: int) -> Plan:
        if self._last_plan is None or self._last_plan[0] != epoch:
            self._last_plan = None  # never hold two epochs' orders at once
            self._last_plan = epoch, self.planner.plan(epoch)
        return self._last_plan[1]

    def _dealt(self, cursor: Cursor, world_size: int) -> Plan:
        rest = self._plan(cursor.epoch).after(cursor.origin)
        return dealing.deal_training(rest, world_size, seed=self.planner.seed, epoch=cursor.epoch)

    def _records_done(self, cursor: Cursor, step: int, world_size: int) -> int:
        batches = max(step - cursor.origin_step, 0) * world_size
        return cursor.origin + int(self._dealt(cursor, world_size).positions[batches])

    def _leaves_out(self, world_size: int) -> bool:
        return not dealing.can_even(self.planner.num_records, len(self.planner), world_size)

    def _settings(self, world_size: int) -> dict[str, int | None]:
        settings = self.planner.settings(world_size)
        if self._leaves_out(world_size):  # what is left out depends on the ranks
            return {**settings, RANKS: world_size}
        return settings

    def _report_remainder(self, world_size: int) -> None:
        records, batches = self.planner.num_records, len(self.planner)
        problem = (
            f"{records} training record(s) in {batches} batch(es) cannot be split into equal "
            f"steps for {world_size} ranks"
        )
        if self.strict or records < world_size:
            raise ConfigError(f"{problem}. Use larger batches or another number of devices.")
        if not self._has_warned and self.placement().rank == 0:
            log.warning(
                "%s: up to %d will be left out of each epoch, other ones each time. "
                "Larger batches avoid this; strict=True refuses it.",
                problem,
                batches % world_size + records - batches,
            )
        self._has_warned = True
