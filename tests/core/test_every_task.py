"""The promises that every shipped task keeps, each on its bundled data."""

import csv
import json
import math
from itertools import islice

import hydra
import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from evenfeed import datamodules
from evenfeed.cli.building import build
from tests.commands import QUICK, evenfeed
from tests.core.every_task import TASKS, TRAINED_TASKS, chosen


def datamodule(task, **options):
    with hydra.initialize_config_module("evenfeed.configs", version_base="1.3"):
        config = OmegaConf.to_container(hydra.compose("train", chosen(task)), resolve=True)
    return build("data", config["data"] | options)


def plain(batch):
    """Return any family's batch as nested lists."""
    if isinstance(batch, torch.Tensor | np.ndarray):
        return [tuple(batch.shape), np.asarray(batch).tobytes()]
    if hasattr(batch, "items"):
        return {key: plain(value) for key, value in batch.items()}
    if batch is None or isinstance(batch, str | int | float):
        return batch
    return [plain(part) for part in batch]


def first_batches(data, count):
    return [plain(batch) for batch in islice(data.train_dataloader(), count)]


@pytest.mark.parametrize("task", TASKS)
def test_the_datamodule_is_named_after_its_task_and_needs_no_arguments(task):
    kind = getattr(datamodules, task.title().replace("_", "") + "DataModule")
    assert type(datamodule(task)) is kind
    assert kind().uses_sample
    assert kind().sample_description


@pytest.mark.parametrize("task", TRAINED_TASKS)
def test_batches_repeat_across_workers_and_a_resume_but_not_across_epochs(task):
    data = datamodule(task)
    expected = first_batches(data, 3)
    assert first_batches(data, 3) != expected
    stopped, resumed = datamodule(task), datamodule(task, num_workers=2)
    assert first_batches(stopped, 1) == expected[:1]
    resumed.load_state_dict(stopped.state_dict())
    assert first_batches(resumed, 2) == expected[1:]


@pytest.mark.parametrize("task", TRAINED_TASKS)
def test_a_task_trains_resumes_and_predicts_from_its_checkpoint_alone(tmp_path, task, capsys):
    metrics = evenfeed(tmp_path / "fit", *chosen(task), *QUICK)
    assert "bundled sample" in capsys.readouterr().out
    assert {name.split("/")[0] for name in metrics} == {"val", "test"}
    assert all(name == name.lower() for name in metrics)
    assert any(value is not None and math.isfinite(value) for value in metrics.values())
    last = f"ckpt={tmp_path}/fit/checkpoints/last.ckpt"
    evenfeed(tmp_path / "more", last, "trainer.max_epochs=2", "trainer.limit_test_batches=0")
    assert torch.load(tmp_path / "more/checkpoints/last.ckpt")["global_step"] == 4
    evenfeed(tmp_path, "stage=predict", last, "trainer.limit_predict_batches=1")
    header, *rows = csv.reader((tmp_path / "predictions.csv").read_text().splitlines())
    assert header[:2] == ["id", "prediction"]
    assert rows


@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_inspected(tmp_path, task):
    evenfeed(tmp_path, f"task={task}", "stage=inspect")
    report = json.loads((tmp_path / "inspect.json").read_text())
    assert report["sample"]
    assert min(split["records"] for split in report["splits"].values()) > 0
    assert (tmp_path / "inspect.html").stat().st_size > 1000
