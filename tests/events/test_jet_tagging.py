import csv
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from sklearn.metrics import roc_auc_score, roc_curve

from evenfeed.datamodules import JetTaggingDataModule
from evenfeed.datamodules.events.datamodule import SAMPLES
from evenfeed.errors import ConfigError
from evenfeed.tasks import JetTagging
from tests.commands import evenfeed
from tests.events.files import CONFIG, events, module, write, write_set


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run with auto scaling, whose YAML and training files are then deleted."""
    folder = tmp_path_factory.mktemp("jets")
    config = yaml.safe_load((SAMPLES / "jets.yaml").read_text())
    config["inputs"]["features"]["vars"][0] = ["part_logpt", "auto"]
    config["observers"].append("label")
    inputs = shutil.copytree(SAMPLES / "jets", folder / "inputs")
    (inputs / "data.yaml").write_text(yaml.safe_dump(config))
    options = f"data.root={inputs}", f"data.config={inputs}/data.yaml", "model.width=32"
    metrics = evenfeed(folder / "run", "task=jet_tagging", *options, "trainer.max_epochs=4")
    shutil.rmtree(inputs)
    return folder / "run", metrics


def predictions(folder):
    with (folder / "predictions.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_short_run_learns_and_plots(trained):
    run, metrics = trained
    assert metrics["test/all/accuracy"] > 0.6
    assert (run / "plots/all.png").stat().st_size > 10_000


def test_the_checkpoint_alone_tests_and_predicts(trained, tmp_path):
    run, metrics = trained
    ckpt, test = f"ckpt={run}/checkpoints/best.ckpt", SAMPLES / "jets/test"
    again = evenfeed(tmp_path / "test", "stage=test", ckpt, f"data.test={test}")
    assert again == {name: value for name, value in metrics.items() if name.startswith("test/")}
    expected, paths = [], []
    for name in ("Wqq", "QCD", "Top"):
        table = pq.read_table(test / f"{name}.parquet")
        paths.append(str(tmp_path / f"{name}.parquet"))
        pq.write_table(table.drop([c for c in table.column_names if "label" in c]), paths[-1])
        expected += [(str(number), name) for number in table["jet_id"].to_pylist()]
    evenfeed(tmp_path / "out", "stage=predict", ckpt, f"data.predict=[{','.join(paths)}]")
    rows = predictions(tmp_path / "out")
    assert list(rows[0]) == [
        "id",
        "prediction",
        "probability_QCD",
        "probability_Top",
        "probability_Wqq",
    ]
    assert [row["id"] for row in rows] == [number for number, _ in expected]
    right = [row["prediction"] == name for row, (_, name) in zip(rows, expected, strict=True)]
    assert np.mean(right) == pytest.approx(metrics["test/all/accuracy"])
    with pytest.raises(SystemExit, match=r"label_QCD.*data\.predict"):
        evenfeed(tmp_path / "no", "stage=test", ckpt, f"data.test={paths[0]}")
    with pytest.raises(SystemExit, match="other inputs or labels"):
        evenfeed(
            tmp_path / "no",
            "stage=test",
            ckpt,
            f"data.test={test}",
            f"data.config={SAMPLES}/jets.yaml",
        )


def test_rows_without_an_id_are_named_by_file_and_number(tmp_path):
    columns = events(0, 40)
    path = write(tmp_path / "a.parquet", {"pt": columns["pt"], "x": columns["x"]})
    config = {**CONFIG, "selection": "pt > 90"}
    (dataset,) = module(config=config, predict=path).datasets("predict").values()
    assert [dataset.record_id(at) for at in range(len(dataset))] == [
        "a.parquet:8",
        "a.parquet:16",
        "a.parquet:27",
        "a.parquet:35",
    ]
    (dataset,) = module(config=config, predict=path, id_column="pt").datasets("predict").values()
    assert dataset.record_id(0) == "96.0"


def test_test_groups_are_sets_of_their_own(tmp_path):
    write_set(tmp_path, [2] * 7)
    data = module(
        test=[f"Mine%2:{tmp_path}/a*", f"other:{tmp_path}/b*", tmp_path / "c_002.parquet"]
    )
    sizes = {name: len(dataset) for name, dataset in data.datasets("test").items()}
    assert sizes == {"mine_0": 4, "mine_1": 2, "other": 4, "c_002": 2}


def test_metrics_are_scikit_learns():
    generator = torch.Generator().manual_seed(0)
    targets = torch.randint(3, (900,), generator=generator)
    # Rounded, so that scores tie.
    logits = (torch.randn(900, 3, generator=generator) + torch.eye(3)[targets]).round(decimals=0)
    task = JetTagging(schema=JetTaggingDataModule().get_schema(), width=2)
    scores = task.score({"logits": logits, "targets": targets})
    shares = logits.double().softmax(1)
    assert scores["auc"] == pytest.approx(
        roc_auc_score(targets, shares, multi_class="ovr"), abs=2e-3
    )
    pair = targets < 2
    false, true, _ = roc_curve(
        targets[pair], logits[pair, 1] - logits[pair, 0], drop_intermediate=False
    )
    assert scores["rejection_top"] == pytest.approx(1 / false[np.argmax(true >= 0.5)])


@pytest.mark.parametrize("masked", [True, False])
def test_the_network_ignores_order_and_padding(masked):
    config = yaml.safe_load((SAMPLES / "jets.yaml").read_text())
    if not masked:
        del config["inputs"]["mask"]
    config["inputs"]["jet"] = {"length": None, "vars": ["jet_pt"]}
    data = JetTaggingDataModule(config=config)
    task = JetTagging(schema=data.get_schema(), width=8)
    batch = next(iter(data.val_dataloader()))
    order = torch.randperm(160, generator=torch.Generator().manual_seed(0))
    moved = {
        name: torch.nn.functional.pad(values, (0, 32))[..., order] if values.ndim == 3 else values
        for name, values in batch[0].items()
    }
    torch.testing.assert_close(task(moved), task(batch[0]))
    task.loss(batch).backward()
    assert all(parameter.grad.any() for parameter in task.parameters())


def test_a_custom_label_must_hold_class_numbers():
    config = yaml.safe_load((SAMPLES / "jets.yaml").read_text())
    config["labels"] = {"type": "custom", "value": {"truth": "label"}}
    assert JetTaggingDataModule(config=config).get_schema()["classes"] == ["0", "1", "2"]
    config["labels"]["value"] = {"truth": "jet_mass"}
    with pytest.raises(ConfigError, match="two classes or more"):
        JetTaggingDataModule(config=config).get_schema()


def test_the_audit_finds_shared_files_copies_and_equal_rows(tmp_path, caplog):
    train = write_set(tmp_path / "train", [20, 20, 20], first=1)
    val, test = write_set(tmp_path / "val", [5], first=100), tmp_path / "test"
    test.mkdir()
    os.symlink(train / "a_000.parquet", val / "link.parquet")
    shutil.copy(train / "b_001.parquet", test / "copy.parquet")
    write(test / "converted.root", events(43, 3))
    data = module(train, {**CONFIG, "selection": "ak.num(x) > 0"}, val=val, test=test)
    data.setup("fit")
    assert (
        "same files: 1 of 2 in val also in train; copied files: 1 of 2 in test/all" in caplog.text
    )
    found = {(o.kind, o.split, o.other): o for o in data.overlaps(thorough=True) if o.count}
    assert {key: overlap.count for key, overlap in found.items()} == {
        ("same files", "val", "train"): 1,
        ("copied files", "test/all", "train"): 1,
        ("equal rows", "val", "train"): 18,
        ("equal rows", "test/all", "train"): 20,
    }
    assert found["equal rows", "val", "train"].examples[0] == ("1", "1")


def test_the_real_jets_are_counted_as_published_and_do_not_leak(real_data):
    data = JetTaggingDataModule(root=real_data / "events/jets_pythia")
    splits = data.splits()
    assert [len(dataset) for dataset in splits.values()] == [6297, 900, 1803]
    assert splits["val"].labels() == {"label_QCD": 300, "label_Top": 300, "label_Wqq": 300}
    lengths = np.concatenate([dataset.lengths for dataset in splits.values()])
    assert (lengths.min(), lengths.max(), (lengths > 128).sum()) == (9, 168, 53)
    assert splits["train"].padded_length == 128
    assert "more than 128 particles" in splits["train"].notes[0]
    assert not any(overlap.count for overlap in data.overlaps(thorough=True))


def test_the_sample_is_small():
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*") if path.is_file()) <= 2_000_000
