"""The DataModule for files of events that are read in place."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml

from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.datamodules.dataset import BatchDataset
from evenfeed.datamodules.events import audit, filelist, statistics
from evenfeed.datamodules.events.config import DataConfig
from evenfeed.datamodules.events.dataset import EventDataset, SlotSampler
from evenfeed.datamodules.events.filelist import UNNAMED, Groups
from evenfeed.datamodules.events.files import column_names
from evenfeed.datamodules.events.split import Split
from evenfeed.datamodules.events.staging import Staging
from evenfeed.datamodules.events.yaml_nodes import MAX_CHARACTERS
from evenfeed.datamodules.overlap import Overlap
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing, open_text
from evenfeed.errors import ConfigError, require_count
from evenfeed.samplers.plan import Sampler

SAMPLES = Path(__file__).parent / "samples"


@dataclass(kw_only=True, eq=False, repr=False)
class ShardedFilesDataModule(FeedDataModule):
    """Shares the rows of Parquet, ROOT, HDF5 or npz files among ranks, without copying them.

    Files are given as paths, folders, globs or ``name:glob``. A batch is three dicts:
    ``(inputs, labels, observers)``.
    """

    #: weaver's data YAML, or the same as a dict. Without one, every column is an observer.
    config: PathLike | Mapping[str, Any] | None = None
    #: Without validation files, the share at the end of each training file that validates.
    val_fraction: float = 0.2
    #: Rows that are decoded and shuffled together. By default it follows the row groups' size.
    shuffle_window: int | None = None
    #: True for temporary copies on the node's own disk, or a folder in which copies are kept.
    copy_inputs: bool | PathLike = False
    #: Names rows in predictions. By default ``id``, ``jet_id`` or ``event_id``, else file and row.
    id_column: str | None = None

    sample_description: ClassVar[str] = (
        "3,300 QCD, top and W jets, simulated for this project with Pythia 8; not JetClass"
    )
    default_batch_size: ClassVar[int] = 128
    default_config: ClassVar[Path | None] = None
    _plan_options = (*FeedDataModule._plan_options, "shuffle_window")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("shuffle_window", self.shuffle_window)
        if not isinstance(self.val_fraction, int | float) or not 0 <= self.val_fraction < 1:
            raise ConfigError(f"val_fraction={self.val_fraction!r} must be at least 0 and below 1.")
        self._staging = Staging(self.copy_inputs) if self.copy_inputs else None

    def prepare_data(self) -> None:
        super().prepare_data()
        trainer = self._running_trainer()
        if trainer:
            self._stage(trainer.state.fn)

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        self._stage(stage)

    def teardown(self, stage: str | None = None) -> None:
        super().teardown(stage)
        for dataset in self._event_datasets(*self._datasets).values():
            dataset.close()
            for file in dataset.split.files:
                file.location = file.path
        if self._staging:
            self._staging.release()

    def overlaps(self, *, thorough: bool = False) -> list[Overlap]:
        datasets = self._event_datasets("train", "val", "test")
        return audit.shared_files(datasets) + (audit.equal_rows(datasets) if thorough else [])

    def save_artifacts(self, folder: Path) -> None:
        (folder / "data_config.yaml").write_text(self._config_text, encoding="utf-8")

    def _open(self, role: Role) -> dict[str, BatchDataset]:
        splits = {"train": self._training} if role == "train" and self._training else {}
        splits = splits or self._splits(role)
        return {
            name: EventDataset(
                split,
                self._config.with_scaling(self._scaling).inputs,
                window=self.shuffle_window,
                seed=self.seed,
            )
            for name, split in splits.items()
        }

    def _sampler(self, dataset: Any, role: Role) -> Sampler:
        return SlotSampler(dataset.shards, batch_size=self.batch_size or self.default_batch_size)

    def _learn_schema(self) -> dict[str, Any]:
        return {"config": self._config_text, "given": self._given_config, "scaling": self._scaling}

    def _event_datasets(self, *roles: Role) -> dict[str, EventDataset]:
        return {k: v for k, v in self.splits(roles).items() if isinstance(v, EventDataset)}

    def _stage(self, stage: str | None) -> None:
        if self._staging:
            # Fitting checks the test files, but does not read them through.
            roles = self._roles(stage)[:2] if stage else self._roles(stage)
            files = [f for data in self._event_datasets(*roles).values() for f in data.split.files]
            copies = self._staging.copy([file.path for file in files])
            for file in files:
                file.location = copies[file.path]

    def _entries(self, role: Role) -> Paths | None:
        if (own := getattr(self, role)) is not None:
            return own
        root = SAMPLES / "jets" if self.uses_sample else self.root
        if root is None or role == "predict":
            return None
        folder = existing(root) / role
        return folder if folder.is_dir() else None

    @cached_property
    def _training(self) -> Split | None:
        return self._splits("train").get("train")

    def _splits(self, role: Role) -> dict[str, Split]:
        entries, fractions = self._entries(role), (0.0, 1.0)
        if role in ("train", "val") and self._entries("val") is None and self.val_fraction:
            cut = 1 - self.val_fraction
            entries, fractions = self._entries("train"), (0, cut) if role == "train" else (cut, 1)
        if not entries:
            return {}
        if role == "predict":  # in the order given
            groups = {UNNAMED: [path for _, path in filelist.listed_files(entries)]}
        else:
            groups = filelist.file_groups(entries)
        filelist.require_local(groups)
        return {
            name: Split(
                groups=members,
                config=self._config,
                role=role,
                fractions=fractions,
                id_column=self.id_column if role == "predict" else None,
                cache_dir=self.cache_dir,
            )
            for name, members in (
                self._test_sets(groups) if role == "test" else {role: groups}
            ).items()
        }

    def _test_sets(self, groups: Groups) -> dict[str, Groups]:
        """As in weaver, each group is tested on its own, and ``name%10`` ten files at a time."""
        sets: dict[str, Groups] = {}
        for group, paths in groups.items():
            name, _, size = group.partition("%")
            if name == UNNAMED:
                lone = Path(paths[0]).stem if len(paths) == 1 else "all"
                name = "sample" if self.uses_sample else lone
            if "%" in group and not (size.isdecimal() and int(size)):
                raise ConfigError(f"The test group {group!r} needs a number of files after the %.")
            step = int(size) if size else len(paths)
            for part, first in enumerate(range(0, len(paths), step)):
                key = (f"{name}_{part}" if size else name).lower()
                if key in sets:
                    raise ConfigError(f"Two test groups would report as {key!r}. Rename one.")
                sets[key] = {group: paths[first : first + step]}
        return sets

    @property
    def _given_config(self) -> str | None:
        if isinstance(self.config, Mapping):
            return yaml.safe_dump(dict(self.config), sort_keys=False)
        return None if self.config is None else str(self.config)

    @cached_property
    def _config_text(self) -> str:
        """A model keeps the YAML that it was trained with, unless another is named."""
        given = self._given_config
        if self.schema is not None and given in (None, self.schema["given"]):
            return self.schema["config"]
        if given is not None and isinstance(self.config, Mapping):
            return given
        path = given or (SAMPLES / "jets.yaml" if self.uses_sample else self.default_config)
        if path is not None:
            with open_text(existing(path)) as stream:
                return stream.read(MAX_CHARACTERS + 1)
        entries = self._entries("train") or self._entries("test") or self._entries("val")
        if not entries:
            raise ConfigError("There are no event files. Set data.train, or data.root.")
        return yaml.safe_dump({"observers": column_names(filelist.listed_files(entries)[0][1])})

    @cached_property
    def _config(self) -> DataConfig:
        source = self.config if isinstance(self.config, str | Path) else "the data YAML"
        config = DataConfig.parse(self._config_text, str(source))
        if self.schema is not None:
            trained = DataConfig.parse(self.schema["config"], "the checkpoint's data YAML")
            if _model_view(config) != _model_view(trained):
                raise ConfigError(
                    f"{source} has other inputs or labels than the model was trained with. Leave "
                    "data.config out, or change only its selections and observers."
                )
        return config

    @cached_property
    def _scaling(self) -> dict[str, list[float]]:
        if self.schema is not None:
            return self.schema["scaling"]
        groups = self._config.inputs.values()
        if not any(variable.is_auto for group in groups for variable in group.variables):
            return {}
        if self._training is None:
            raise ConfigError(
                "The data YAML asks for auto scaling, which is measured on training files. Set "
                "data.train, or use a checkpoint or weaver's .auto.yaml."
            )
        return statistics.auto_scaling(self._training)


def _model_view(config: DataConfig) -> tuple[Any, ...]:
    labels = list(config.classes), config.custom_labels
    return list(config.inputs.items()), config.definitions(config.input_names), labels
