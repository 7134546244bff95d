"""From a user's file to predictions, on the command line."""

import json

import pytest
import torch

from tests.commands import evenfeed
from tests.proteins.own_files import predictions, proteins, write, write_rows

TINY = ("model.width=8", "model.depth=1", "trainer.max_epochs=1")


def fit(folder, task, *options):
    metrics = evenfeed(folder / "fit", f"task={task}", *TINY, *options)
    return metrics, f"ckpt={folder}/fit/checkpoints/last.ckpt"


def test_a_spreadsheet_of_named_classes(tmp_path):
    rows = [(f"p{at}", text, ["b.1", "a.4"][at % 2]) for at, text in enumerate(proteins(40))]
    train = write_rows(tmp_path, "folds.csv", [("code", "protein", "fold"), *rows])
    columns = ("data.id_column=code", "data.sequence_column=protein", "data.label_column=fold")
    metrics, ckpt = fit(tmp_path, "sequence_classification", f"data.train={train}", *columns)
    checkpoint = torch.load(ckpt.removeprefix("ckpt="), weights_only=True)
    assert checkpoint["evenfeed"]["schema"]["classes"] == ["a.4", "b.1"]
    again = evenfeed(tmp_path / "test", "stage=test", ckpt, "seed=3")
    assert again["test/test/loss"] == pytest.approx(metrics["test/test/loss"])
    evenfeed(tmp_path / "resumed", ckpt, "trainer.max_epochs=2")
    assert len({(tmp_path / r / "split.csv").read_text() for r in ("fit", "test", "resumed")}) == 1

    train.unlink()
    inputs = {
        "a.fasta": ">z\nMKVLA\n>=1+1 x\nMK\n",
        "usual.csv": "ID;Sequence\nz;MKVLA\n=1+1;MK\n",
        "same.csv": "code,protein,fold\nz,MKVLA,\n=1+1,MK,\n",
    }
    results = []
    for name, text in inputs.items():
        evenfeed(
            tmp_path / "out", "stage=predict", ckpt, f"data.predict={write(tmp_path, name, text)}"
        )
        results.append(predictions(tmp_path / "out"))
    assert results[0] == results[1] == results[2]
    assert [row["id"] for row in results[0]] == ["z", "'=1+1"]
    assert {row["prediction"] for row in results[0]} <= {"a.4", "b.1"}
    new = write(tmp_path, "new.csv", "seq,label\nMKV,c.7\nMKL,a.4\nMKL,b.1\n")
    scores = evenfeed(tmp_path / "new", "stage=test", ckpt, f"data.test={new}")
    assert scores["test/new/accuracy"] == pytest.approx(1 / 3)
    with pytest.raises(SystemExit, match="no column named 'typo'"):
        evenfeed(
            tmp_path / "out", "stage=predict", ckpt, f"data.predict={new}", "data.id_column=typo"
        )


def test_a_mutation_table_predicts_mutants_and_whole_sequences(tmp_path):
    wild_type = write(tmp_path, "wt.fasta", ">wt\nMKVLA\n")
    rows = [(f"K1{letter}", at) for at, letter in enumerate("ACDEFGHILMNPQRSTVWY")]
    train = write_rows(tmp_path, "scan.csv", [("change", "2500"), *rows])
    options = ("data.mutation_column=change", "data.label_column=2500", "data.first_position=0")
    _, ckpt = fit(
        tmp_path,
        "sequence_regression",
        f"data.train={train}",
        f"data.wild_type={wild_type}",
        *options,
    )
    train.unlink()
    wild_type.unlink()
    results = set()
    for name, text in {
        "a.csv": "variant\nV2W\n",
        "b.fasta": ">x\nMKWLA\n",
        "c.csv": "mutant,mutated_sequence\nG7W,MKWLA\n",
    }.items():
        evenfeed(
            tmp_path / "out", "stage=predict", ckpt, f"data.predict={write(tmp_path, name, text)}"
        )
        results.add(predictions(tmp_path / "out")[0]["prediction"])
    assert len(results) == 1


def test_residue_labels_in_a_second_fasta(tmp_path):
    train = write(
        tmp_path, "a.fasta", "".join(f">{at}\n{t}\n" for at, t in enumerate(proteins(12, 4)))
    )
    labels = write(tmp_path, "b.fasta", "".join(f">{at}\niMMo\n" for at in range(12)))
    _, ckpt = fit(
        tmp_path, "residue_classification", f"data.train={train}", f"data.label_file={labels}"
    )
    train.unlink()
    labels.unlink()
    query = write(tmp_path, "q.csv", "id,seq,label\nq,M K V L A,iiMMo\n")
    evenfeed(tmp_path / "out", "stage=predict", ckpt, f"data.predict={query}")
    (row,) = predictions(tmp_path / "out")
    assert (row["id"], len(row["prediction"])) == ("q", 5)
    assert set(row["prediction"]) <= set("iMo")
    assert "test/q/accuracy" in evenfeed(tmp_path / "out", "stage=test", ckpt, f"data.test={query}")


def test_relatives_across_official_splits_are_reported_and_left(tmp_path, capfd):
    train = write(tmp_path, "train.csv", "id,seq,label,parent\nwt,MKVL,1,P1\n")
    test = write(tmp_path, "test.csv", "id,seq,label,parent\nsame,MKVL,1,P1\nV3A,MKAL,2,P1\n")
    files = (f"data.train={train}", f"data.test={test}")
    evenfeed(tmp_path, "task=sequence_regression", "stage=inspect", *files)
    report = json.loads((tmp_path / "inspect.json").read_text())
    assert [split["records"] for split in report["splits"].values()] == [1, 2]
    found = {o["kind"]: (o["count"], o["examples"][0]) for o in report["overlaps"] if o["count"]}
    assert found == {"equal sequences": (1, ["same", "wt"]), "parents": (2, ["same", "wt"])}
    capfd.readouterr()
    _, ckpt = fit(tmp_path, "sequence_regression", *files)
    assert "".join(capfd.readouterr()).count("The data leaks") == 1
    evenfeed(tmp_path, "stage=predict", ckpt, f"data.predict={test}")
    assert [(row["id"], row["parent"]) for row in predictions(tmp_path)] == [
        ("same", "P1"),
        ("V3A", "P1"),
    ]
