import csv
import json
import os
import sys

import pytest
import torch

from evenfeed.cli import main
from evenfeed.tasks import ResidueClassification
from tests.commands import QUICK, evenfeed
from tests.launch import started

TINY = ("task=secondary_structure", "model.width=8", "model.depth=1", "model.dropout=0")


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "chains.csv"
    rows = [f"=p{n},{'ACDEG'[n % 5] * (n + 3)},{'HEC'[n % 3] * (n + 3)}\n" for n in range(20)]
    path.write_text("id,seq,label\n" + "".join(rows))
    return path


@pytest.fixture
def own(table):
    return (*TINY, f"data.train={table}", f"data.val={table}", "data.batch_size=2")


def weights(folder, name="last"):
    return torch.load(folder / f"checkpoints/{name}.ckpt", weights_only=True)["state_dict"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("task=secondary_strcture", "Did you mean 'secondary_structure'"),
        ("sed=1", "Did you mean 'seed'"),
        ("stage=tset", "Did you mean 'test'"),
        ("data.bach_size=3", "Did you mean 'batch_size'"),
        ("trainer.max_epoch=3", "Did you mean 'max_epochs'"),
        ("model.lr=fast", "must be a number"),
        ("data.batch_size=0", "at least 1"),
        ("data.train=absent.csv", "absent.csv does not exist"),
        ("data.root=absent", "absent does not exist"),
        ("data.test=a,b", r"data.test=\[a,b\]"),
        ("data.train=a(1).csv", "quote a value"),
        ("stage=predict", "Add ckpt=FILE"),
        ("ckpt=README.md", "README.md is damaged"),
        ("ckpt=docs", "docs is a folder"),
        ("data.root=", "data.root is empty"),
        ("data.train=['']", "A path is empty"),
        ("trainer.strategy=magic", "trainer's options"),
        ("trainer.limit_train_batches=0.0001", "trainer's options"),
        ("trainer.val_check_interval=100000", "trainer's options"),
    ],
)
def test_a_mistake_gets_one_short_message(tmp_path, argument, message):
    with pytest.raises(SystemExit, match=message) as stop:
        evenfeed(tmp_path, argument)
    assert len(str(stop.value)) < 1000


def test_a_checkpoint_cannot_run_code_or_choose_foreign_classes(tmp_path, own):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Payload()}, tmp_path / "code.ckpt")
    with pytest.raises(SystemExit, match="more than weights"):
        evenfeed(tmp_path, "stage=test", f"ckpt={tmp_path}/code.ckpt")
    assert not (tmp_path / "ran").exists()
    evenfeed(tmp_path, *own, *QUICK)
    checkpoint = torch.load(tmp_path / "checkpoints/last.ckpt")
    checkpoint["evenfeed"]["config"]["trainer"]["_target_"] = "no_such_module.Trainer"
    torch.save(checkpoint, tmp_path / "trainer.ckpt")
    assert evenfeed(tmp_path / "more", f"ckpt={tmp_path}/trainer.ckpt", "trainer.max_epochs=2")
    checkpoint["evenfeed"]["config"]["data"]["_target_"] = "collections.OrderedDict"
    torch.save(checkpoint, tmp_path / "foreign.ckpt")
    with pytest.raises(SystemExit, match="not part of evenfeed"):
        evenfeed(tmp_path, "stage=test", f"ckpt={tmp_path}/foreign.ckpt")


def test_a_run_leaves_its_outputs_and_main_returns_the_objective(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["evenfeed", *TINY, *QUICK, f"output_dir={tmp_path}"])
    objective = main()
    assert objective == json.loads((tmp_path / "metrics.json").read_text())["val/q3"]
    for name in (
        "config.yaml",
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
        "plots/sample.png",
    ):
        assert (tmp_path / name).exists()
    assert "ProMod3" in json.loads((tmp_path / "data.json").read_text())["sample"]
    assert capsys.readouterr().out.count("bundled sample") == 2


@pytest.mark.parametrize("name", ["last", "best"])
def test_our_checkpoints_lead_to_the_weights_of_an_unbroken_run(tmp_path, own, name):
    # Validation falls between optimiser steps, and best.ckpt is written there.
    options = ("trainer.max_epochs=4", "trainer.accumulate_grad_batches=3", "seed=5")
    options += ("trainer.val_check_interval=4",)
    evenfeed(tmp_path / "unbroken", *own, *options)
    evenfeed(tmp_path / "stopped", *own, *options, "trainer.max_steps=2")
    evenfeed(tmp_path / "resumed", f"ckpt={tmp_path}/stopped/checkpoints/{name}.ckpt")
    torch.testing.assert_close(
        weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"), rtol=0, atol=0
    )


def test_a_resumed_run_keeps_its_own_best_and_no_other(tmp_path, own):
    first = evenfeed(tmp_path / "a", *own, *QUICK, "model.lr=0")
    more = (f"ckpt={tmp_path}/a/checkpoints/last.ckpt", "trainer.max_epochs=2")
    assert evenfeed(tmp_path / "b", *more) == first
    assert torch.load(tmp_path / "b/checkpoints/best.ckpt")["global_step"] == 2
    evenfeed(tmp_path / "other", *own, *QUICK, "model.width=4")
    (tmp_path / "other/checkpoints/best.ckpt").replace(tmp_path / "a/checkpoints/best.ckpt")
    assert evenfeed(tmp_path / "c", *more) == first


def test_a_new_run_can_start_from_old_weights(tmp_path, own):
    evenfeed(tmp_path / "old", *own, *QUICK)
    old = f"{tmp_path}/old/checkpoints/last.ckpt"
    with pytest.raises(SystemExit, match="Set seed=0"):
        evenfeed(tmp_path / "new", f"ckpt={old}", "seed=1", "trainer.max_epochs=2")
    evenfeed(tmp_path / "new", *own, *QUICK, f"weights={old}", "seed=1", "model.lr=0")
    torch.testing.assert_close(weights(tmp_path / "new"), weights(tmp_path / "old"))


def test_a_checkpoint_alone_tests_and_predicts(tmp_path, own, table):
    evenfeed(tmp_path / "fit", *own, *QUICK)
    moved, ckpt = (
        table.rename(tmp_path / "Held Out.csv"),
        f"ckpt={tmp_path}/fit/checkpoints/best.ckpt",
    )
    assert "test/held out/q3" in evenfeed(tmp_path, "stage=test", ckpt, f"data.test={moved}")
    evenfeed(tmp_path, "stage=predict", ckpt, f"data.predict={moved}")
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == [f"'=p{n}" for n in range(20)]
    assert [len(row["prediction"]) for row in rows] == list(range(3, 23))


def test_inspect_reports_leaks_and_keeps_ids_as_text(tmp_path, table):
    table.write_text(table.read_text().replace("=p0", "<script>p0"))
    evenfeed(tmp_path, "stage=inspect", f"data.train={table}", f"data.val={table}")
    report = json.loads((tmp_path / "inspect.json").read_text())
    assert report["splits"]["train"]["records"] == 20
    assert any(found["exact"] and found["count"] == 20 for found in report["overlaps"])
    page = (tmp_path / "inspect.html").read_text()
    assert "&lt;script&gt;p0" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:') == 2


@pytest.mark.parametrize(
    ("options", "written"),
    [
        (["logger=csv"], "logs/*/metrics.csv"),
        (["logger=tensorboard"], "logs/*/events.out.*"),
        (["logger=wandb", "logger.offline=true"], "wandb/offline-run-*/*.wandb"),
    ],
)
def test_each_logger_writes_into_the_output_folder(tmp_path, monkeypatch, own, options, written):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    evenfeed(tmp_path, *own, *QUICK, *options)
    assert [path.stat().st_size > 0 for path in tmp_path.glob(written)] == [True]


def test_help_lists_the_tasks_without_importing_torch():
    with started(["-X", "importtime", "train.py", "--help"]) as process:
        assert process.wait(120) == 0
        output = process.output()
    assert "secondary_structure, sequence_classification" in output
    assert " torch\n" not in output


def test_a_checkpoint_outlives_a_change_of_defaults(tmp_path, table, monkeypatch):
    files = (f"data.train={table}", f"data.test={table}")
    trained = evenfeed(tmp_path / "old", *files, *QUICK[:2])
    monkeypatch.setitem(ResidueClassification.__init__.__kwdefaults__, "width", 16)
    tested = evenfeed(tmp_path, "stage=test", f"ckpt={tmp_path}/old/checkpoints/last.ckpt")
    assert tested["test/chains/q3"] == trained["test/chains/q3"]
