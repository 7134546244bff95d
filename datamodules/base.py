"""The Lightning life cycle of every evenfeed DataModule."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from pytorch_lightning import LightningDataModule

from evenfeed.datamodules import trainer_progress
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.loader import Cursor, EvaluationLoader, Loader, TrainingLoader
from evenfeed.datamodules.overlap import Overlap
from evenfeed.datamodules.storage.paths import PathLike, Paths
from evenfeed.datamodules.workers import WorkerOptions
from evenfeed.errors import ConfigError, DataError, require_choice, require_count
from evenfeed.samplers.batching import FixedSizeSampler
from evenfeed.samplers.dealing import Placement, process_placement
from evenfeed.samplers.plan import Sampler

log = logging.getLogger(__name__)

Role = Literal["train", "val", "test", "predict"]

# Fitting opens the test sets too: their faults and leaks should show before training, not after.
_ROLES_BY_STAGE: dict[str, tuple[Role, ...]] = {
    "fit": ("train", "val", "test"),
    "validate": ("val",),
    "test": ("test",),
    "predict": ("predict",),
}


@dataclass(kw_only=True, eq=False, repr=False)
class FeedDataModule(LightningDataModule):
    """Feeds every record once on any ranks and workers, and resumes exactly.

    A family implements ``_open``, and adds its options as dataclass fields.
    """

    #: A benchmark in its published layout.
    root: PathLike | None = None
    #: The user's own files. With neither these nor ``root``, the bundled sample is used.
    train: Paths | None = None
    val: Paths | None = None
    test: Paths | None = None
    predict: Paths | None = None
    #: Records in a batch, for each device.
    batch_size: int | None = None
    num_workers: int = 0
    persistent_workers: bool = False
    multiprocessing_context: str | None = None
    #: By default, on when the trainer's device is a CUDA GPU.
    pin_memory: bool | None = None
    cache_dir: PathLike | None = None
    seed: int = 0
    #: Refuse to leave anything out, instead of counting and reporting it.
    strict: bool = False
    #: "exact", or "next_epoch" to give up the rest of a checkpoint's epoch.
    resume: str = "exact"
    #: The ``get_schema()`` of an earlier run, so that new data is read as its model expects.
    schema: dict[str, Any] | None = None

    #: What the bundled sample really is.
    sample_description: ClassVar[str] = ""
    default_batch_size: ClassVar[int] = 32
    #: The options that shape a plan, which every rank makes for itself.
    _plan_options: ClassVar[tuple[str, ...]] = ("seed", "batch_size")

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        for name in ("root", "train", "val", "test", "predict"):
            if getattr(self, name) == "":  # as from an unset shell variable
                raise ConfigError(f"The path of data.{name} is empty. Give one, or leave it out.")
        require_count("batch_size", self.batch_size)
        require_count("num_workers", self.num_workers, minimum=0)
        require_count("seed", self.seed, minimum=0)
        require_choice("resume", self.resume, ("exact", "next_epoch"))
        start_methods = (None, *torch.multiprocessing.get_all_start_methods())
        require_choice("multiprocessing_context", self.multiprocessing_context, start_methods)
        self._datasets: dict[Role, dict[str, BatchDataset]] = {}
        self._loaders: list[Loader] = []
        self._bare_loader: TrainingLoader | None = None
        self._loaded_state: dict[str, Any] = {}
        self._resume_at: Cursor | None = None
        self._reported: set[str] = set()

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        """Read and check a role's datasets, by name. Only "test" may have several."""
        raise NotImplementedError

    def _sampler(self, dataset: Any, role: Role) -> Sampler:
        return FixedSizeSampler(
            len(dataset),
            batch_size=self.batch_size or self.default_batch_size,
            shuffle=role == "train",
            seed=self.seed,
        )

    def _learn_schema(self) -> dict[str, Any]:
        return {}

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        """Audit the splits for leaks. Unless ``thorough``, only cheap, exact checks are made."""
        return []

    def save_artifacts(self, folder: Path) -> None:
        """Write what a run should keep beside its results, such as a split that was drawn."""

    @property
    def uses_sample(self) -> bool:
        return all(path is None for path in (self.root, self.train, self.val, self.test))

    def get_schema(self) -> dict[str, Any]:
        """Return what a model must know of the data (sizes, class names), as plain values."""
        if self.schema is None:
            self.schema = self._learn_schema()
        return self.schema

    def datasets(self, role: Role) -> dict[str, BatchDataset]:
        """Return the datasets of "train", "val", "test" or "predict", by name."""
        if role not in self._datasets:
            if role == "predict" and self.predict is None:
                opened = self.datasets("test") if self.uses_sample else {}
            else:
                opened = self._open(role)
            for name, dataset in opened.items():
                if not len(dataset):
                    raise DataError(
                        f"{', '.join(dataset.files)}: no records are left for {name}. "
                        f"{' '.join(dataset.notes)} Check the file and the data options."
                    )
            self._datasets[role] = opened
        return self._datasets[role]

    def splits(self, roles: Sequence[Role] = _ROLES_BY_STAGE["fit"]) -> dict[str, BatchDataset]:
        """Return datasets under the names that reports use: train, val, test/NAME."""
        return {
            f"test/{name}" if role == "test" else role: dataset
            for role in roles
            for name, dataset in self.datasets(role).items()
        }

    def prepare_data(self) -> None:
        # Packing here keeps other ranks waiting at a barrier that cannot time out.
        trainer = self._running_trainer()
        self.splits(self._roles(trainer.state.fn if trainer else None))

    def setup(self, stage: str | None = None) -> None:
        roles = self._roles(stage)
        splits = self.splits(roles)
        if stage is not None:
            self._required(roles[0])
        if self._running_trainer():
            self._bare_loader = self._resume_at = None
            self._check_ranks_agree(splits)
        for name, dataset in splits.items():
            for note in dataset.notes:
                self._warn_once(f"{name}: {note}")
        if "train" in roles and self._placement().rank == 0:
            found = self.overlaps()
            leaks = [str(o) for o in found if o.exact and o.count and o.split != o.other]
            if leaks:
                self._warn_once(f"The data leaks. {'; '.join(leaks)}. stage=inspect lists them.")

    def teardown(self, stage: str | None = None) -> None:
        for loader in self._loaders:
            loader.close()
        self._loaders = []

    def on_exception(self, exception: BaseException) -> None:
        self.teardown()

    def train_dataloader(self) -> TrainingLoader:
        if self._running_trainer() is None:
            # One loader serves every call, so that a hand-written loop advances through epochs.
            if self._bare_loader is None:
                self._bare_loader = self._training_loader()
            return self._bare_loader
        # A new one each time, so that a hook's peek at a batch does not move the cursor.
        loader = self._training_loader()
        if self._resume_at:
            loader.restore(self._resume_at)
        return loader

    def val_dataloader(self) -> Any:
        return self._evaluation_loaders("val", self.datasets("val"))

    def test_dataloader(self) -> Any:
        """Return one loader, or a list in the order of ``datasets("test")``."""
        return self._evaluation_loaders("test", self._required("test"))

    def predict_dataloader(self) -> Any:
        return self._evaluation_loaders("predict", self._required("predict"))

    def state_dict(self) -> dict[str, Any]:
        if self._bare_loader is not None:
            return self._bare_loader.state_dict()
        trainer = self.trainer
        loader = trainer_progress.training_loader(trainer) if trainer else None
        if loader is None:
            return self._loaded_state
        steps, finished = trainer_progress.steps_trained(trainer, loader)
        pending = 0 if finished else min(steps, trainer_progress.pending_batches(trainer))
        if self._module_flag("redoes_pending_batches"):
            return {**loader.state_at(steps - pending, finished=finished), "undone": pending}
        return {**loader.state_at(steps, finished=finished), "pending": pending}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded_state = state_dict
        trainer = self._running_trainer()
        if not state_dict or (trainer and trainer.state.fn != "fit"):
            return
        loader = trainer_progress.training_loader(trainer) if trainer else None
        loader = self.train_dataloader() if loader is None else loader
        loader.load_state_dict(state_dict)
        if trainer is None:
            return
        cursor = loader.cursor
        self._resume_at = Cursor(cursor.epoch + 1) if cursor.step >= len(loader) else cursor
        loader.restore(self._resume_at)
        trainer_progress.align(trainer, self._resume_at, undone_batches=state_dict.get("undone", 0))
        if state_dict.get("pending"):
            self._warn_once(
                f"The checkpoint was saved between optimiser steps: the gradients of its last "
                f"{state_dict['pending']} batch(es) are lost, and those are not fed again."
            )

    def _roles(self, stage: str | None) -> tuple[Role, ...]:
        if stage is None:
            return (*_ROLES_BY_STAGE["fit"], "predict")
        stage = getattr(stage, "value", stage)
        require_choice("stage", stage, _ROLES_BY_STAGE)
        return _ROLES_BY_STAGE[stage]

    def _required(self, role: Role) -> dict[str, BatchDataset]:
        if not self.datasets(role):
            where = f" in {self.root}" if self.root and role != "predict" else ""
            raise ConfigError(f"There is no {role} data{where}. Set data.{role}=FILE.")
        return self.datasets(role)

    def _training_loader(self) -> TrainingLoader:
        (dataset,) = self._required("train").values()
        loader = TrainingLoader(
            dataset,
            self._sampler(dataset, "train"),
            self._worker_options(),
            self._placement,
            strict=self.strict,
            resume=self.resume,
        )
        self._loaders.append(loader)
        return loader

    def _evaluation_loaders(self, role: Role, datasets: dict[str, BatchDataset]) -> Any:
        loaders = [
            EvaluationLoader(
                dataset,
                self._sampler(dataset, role),
                self._worker_options(),
                self._placement,
                with_record_index=role == "predict",
                accepts_empty_batches=self._module_flag("accepts_empty_batches"),
            )
            for dataset in datasets.values()
        ]
        self._loaders += loaders
        return loaders[0] if len(loaders) == 1 else loaders

    def _worker_options(self) -> WorkerOptions:
        trainer = self._running_trainer()
        on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        return WorkerOptions(
            num_workers=self.num_workers,
            persistent_workers=self.persistent_workers,
            multiprocessing_context=self.multiprocessing_context,
            pin_memory=on_gpu if self.pin_memory is None else self.pin_memory,
        )

    def _running_trainer(self) -> Any:
        trainer = self.trainer
        return trainer if trainer is not None and trainer.state.status == "running" else None

    def _module_flag(self, name: str) -> bool:
        return bool(getattr(getattr(self.trainer, "lightning_module", None), name, False))

    def _placement(self) -> Placement:
        trainer = self._running_trainer()
        # Model-parallel strategies have fewer data replicas than processes.
        replicas = trainer.distributed_sampler_kwargs if trainer else None
        if replicas:
            return Placement(replicas["rank"], replicas["num_replicas"])
        return Placement() if trainer else process_placement()

    def _check_ranks_agree(self, splits: dict[str, BatchDataset]) -> None:
        if self._placement().world_size == 1 or not torch.distributed.is_initialized():
            return
        mine = {name: getattr(self, name) for name in self._plan_options}
        mine |= {f"{name} data": dataset.fingerprint for name, dataset in splits.items()}
        views: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(views, mine)
        for rank, view in enumerate(views):
            differing = [key for key in views[0] | view if views[0].get(key) != view.get(key)]
            if differing:
                raise ConfigError(
                    f"Rank {rank} and rank 0 differ in their {' and '.join(differing)}. Give "
                    "every rank the same options and the same copy of the files."
                )

    def _warn_once(self, message: str) -> None:
        if message not in self._reported and self._placement().rank == 0:
            log.warning(message)
        self._reported.add(message)
