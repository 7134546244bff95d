import csv
import json
import statistics

import hydra
import pytest
import yaml

from tests.commands import QUICK, evenfeed
from tests.launch import launch

TINY = ("task=secondary_structure", "model.width=8", "model.depth=1", *QUICK)


def summary(folder):
    return list(csv.DictReader((folder / "sweep.csv").read_text().splitlines()))


def sweep_in_a_new_process(folder, *options):
    launch("train", "-m", *TINY, *options, f"output_dir={folder}")
    return {row["metric"]: row for row in summary(folder)}


def test_a_grid_shares_a_cache_survives_a_failure_and_is_summarised(tmp_path):
    grid = ("task=fluorescence,stability", "model=cnn,lstm", "seed=0,1,-1")
    evenfeed(tmp_path, "-m", *grid, *QUICK, f"data.cache_dir={tmp_path}/cache")
    rows = [row for row in summary(tmp_path) if row["metric"] == "val/spearman"]
    assert [(row["task"], row["model"], row["trials"], row["failed"]) for row in rows] == [
        (task, model, "2", "1")
        for task in ("fluorescence", "stability")
        for model in ("cnn", "lstm")
    ]
    values = [
        json.loads((tmp_path / f"{n}/metrics.json").read_text())["val/spearman"] for n in (0, 1)
    ]
    assert float(rows[0]["mean"]) == pytest.approx(statistics.mean(values), abs=1e-6)
    assert float(rows[0]["std"]) == pytest.approx(statistics.stdev(values), abs=1e-6)
    assert sum(path.is_dir() for path in (tmp_path / "cache").iterdir()) <= 6


def test_a_sweep_in_which_all_fails_is_a_failure(tmp_path):
    with pytest.raises(SystemExit, match="every trial failed"):
        evenfeed(tmp_path, "-m", "seed=0,1", "data.train=absent.csv")


def test_optuna_finds_the_best_of_its_trials_despite_failures(tmp_path):
    options = ("sweep=optuna", "hydra.sweeper.n_trials=4", "data.batch_size=choice(0,4)")
    evenfeed(tmp_path, "-m", *TINY, *options)
    rows = summary(tmp_path)
    scores = [float(row["mean"]) for row in rows if row["metric"] == "val/q3"]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert best["best_value"] == pytest.approx(max(scores), abs=1e-6)
    assert 0 < len(scores) < 4


def test_optuna_refuses_the_wrong_direction(tmp_path, capsys):
    options = ("sweep=optuna", "hydra.sweeper.n_trials=1", "hydra.sweeper.direction=minimize")
    with pytest.raises(SystemExit):
        evenfeed(tmp_path, "-m", *TINY, *options)
    assert "hydra.sweeper.direction=maximize" in capsys.readouterr().err


@pytest.mark.parametrize("launcher", ["joblib", "submitit"])
def test_launchers_run_trials_elsewhere(tmp_path, launcher):
    rows = sweep_in_a_new_process(tmp_path, f"sweep={launcher}", "seed=0,1")
    assert rows["val/q3"]["trials"] == "2"


def test_the_slurm_example_asks_for_one_task_a_gpu():
    with hydra.initialize_config_module("evenfeed.configs", version_base="1.3"):
        config = hydra.compose("train", ["sweep=slurm", "trainer.devices=4"], True)
    assert config.hydra.launcher.tasks_per_node == config.hydra.launcher.gpus_per_node == 4


def test_ranks_stay_within_their_trial(tmp_path):
    ranks = ("trainer.devices=2", "trainer.strategy=ddp", "trainer.limit_test_batches=0")
    rows = sweep_in_a_new_process(tmp_path, *ranks, "sweep=optuna", "hydra.sweeper.n_trials=2")
    assert rows["val/q3"]["failed"] == "0"
    assert len(list(tmp_path.glob("*/checkpoints/last.ckpt"))) == 2


def test_a_sweep_under_torchrun_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(SystemExit, match="without torchrun"):
        evenfeed(tmp_path, "-m", "seed=0,1")
