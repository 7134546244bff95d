"""Runs that share a folder, checkpoints with changed options, and paths as people type them."""

import json
import shutil
import sys

import pytest
import torch

from evenfeed.cli import main
from tests.commands import QUICK, evenfeed

TINY = ("task=secondary_structure", "model.width=8", "model.depth=1", *QUICK)
OWN = (*TINY, "data.train=a.csv", "data.val=b.csv", "data.test=b.csv")
LAST = "ckpt=run/checkpoints/last.ckpt"


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, states in (("a", "HHE"), ("b", "HEC"), ("c", "CCC")):
        rows = [f"{'ACDEG'[n % 5] * (n + 3)},{states[n % 3] * (n + 3)}\n" for n in range(20)]
        (tmp_path / f"{name}.csv").write_text("seq,label\n" + "".join(rows))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["split.csv", "config.yaml", "data.json", "metrics.json"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    shutil.copy("a.csv", name)
    before = files_in(tmp_path)
    with pytest.raises(SystemExit, match=f"{name}.*another output_dir"):
        evenfeed(".", *OWN)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    "option", ["data.split_file=run/split.csv", "weights=run/checkpoints/best.ckpt"]
)
def test_an_earlier_output_that_is_read_is_not_replaced(option):
    evenfeed("run", *TINY, "data.train=a.csv")
    with pytest.raises(SystemExit, match="This run reads"):
        evenfeed("run", *TINY, "data.train=a.csv", option)


def test_a_new_run_sets_the_earlier_one_aside(tmp_path):
    first = evenfeed("run", *OWN)
    model = (tmp_path / "run/checkpoints/best.ckpt").read_bytes()
    assert evenfeed("run", *TINY, "data.train=a.csv", "data.split=none") == {}
    assert not (tmp_path / "run/plots").exists()
    assert (tmp_path / "run/earlier/1/checkpoints/best.ckpt").read_bytes() == model
    assert json.loads((tmp_path / "run/earlier/1/metrics.json").read_text()) == first


def test_resuming_into_another_runs_folder_does_not_take_its_best():
    evenfeed("run", *OWN)
    evenfeed("other", *OWN, "model.width=4")
    more = (LAST, "trainer.max_epochs=2")
    assert evenfeed("other", *more) == evenfeed("empty", *more)


def test_predicting_into_a_runs_folder_leaves_the_run_as_it_was(tmp_path):
    evenfeed("run", *OWN)
    before = files_in(tmp_path / "run")
    evenfeed("run", "stage=predict", LAST, "data.predict=c.csv")
    assert files_in(tmp_path / "run").items() > before.items()
    assert "c.csv" in (tmp_path / "run/predict/data.json").read_text()


def test_a_moved_training_file_keeps_the_other_splits(tmp_path):
    first = evenfeed("run", *OWN)
    (tmp_path / "a.csv").rename("moved.csv")
    with pytest.raises(SystemExit, match="are the checkpoint's"):
        evenfeed("more", LAST)
    assert evenfeed("more", LAST, "data.train=moved.csv").keys() == first.keys()


@pytest.mark.parametrize("epochs", [1, 2])
@pytest.mark.parametrize("folder", ["run", "more"])
def test_scores_of_another_validation_set_are_not_kept(folder, epochs):
    evenfeed("run", *OWN, "model.lr=0")
    changed = ("data.val=c.csv", "data.test=c.csv", f"trainer.max_epochs={epochs}")
    metrics = evenfeed(folder, LAST, *changed)
    assert metrics["val/loss"] == pytest.approx(metrics["test/c/loss"])


@pytest.mark.parametrize(
    ("option", "message"), [("model=lstm", "Leave model= out"), ("model.width=9", "do not fit")]
)
def test_another_model_than_the_checkpoints_is_refused(option, message):
    evenfeed("run", *OWN)
    with pytest.raises(SystemExit, match=message):
        evenfeed("more", LAST, option, "trainer.max_epochs=2")
    evenfeed("more", LAST, "model=cnn", "trainer.max_epochs=2")
    assert torch.load("more/checkpoints/last.ckpt")["epoch"] == 1


def test_a_forgotten_stage_is_pointed_out(capsys):
    evenfeed("run", *OWN, "data.predict=c.csv", "logger=null")
    assert "needs stage=predict" in capsys.readouterr().out


def test_an_output_dir_that_is_a_file_gets_one_line():
    with pytest.raises(SystemExit, match=r"cannot use .*a\.csv"):
        evenfeed("a.csv", *OWN)


def test_paths_with_a_tilde_or_accents_need_no_quotes(tmp_path, monkeypatch):
    shutil.copy("c.csv", "données.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    paths = ("data.train=~/a.csv", "data.test=[b.csv, données.csv]", "output_dir=~/résultats")
    monkeypatch.setattr(sys, "argv", ["evenfeed", *TINY, *paths])
    main()
    assert "test/données/q3" in json.loads((tmp_path / "résultats/metrics.json").read_text())
