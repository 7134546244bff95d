import random
import shutil

import numpy as np
import pytest

from evenfeed.datamodules import SequenceRegressionDataModule as Data
from evenfeed.errors import ConfigError, DataError
from tests.proteins.own_files import (
    LETTERS,
    ids,
    notes,
    only,
    proteins,
    sequences,
    targets,
    write,
    write_rows,
)

ROLES = ("train", "val", "test")
ROWS = [(f"p{at}", text, at) for at, text in enumerate(proteins(100) * 2)]


def table(folder, rows=ROWS, name="all.csv", extra=()):
    return write_rows(folder, name, [("id", "seq", "label", *extra), *rows])


def parts(data):
    return {name: sorted(ids(dataset)) for name, dataset in data.splits().items()}


def test_a_random_split_keeps_equal_sequences_together_whatever_their_order(tmp_path):
    data = Data(train=table(tmp_path))
    found = parts(data)
    assert [len(part) for part in found.values()] == [160, 20, 20]
    assert sorted(name for part in found.values() for name in part) == sorted(r[0] for r in ROWS)
    assert sum(len(set(sequences(only(data, role)))) for role in ROLES) == 100
    assert parts(Data(train=table(tmp_path, ROWS[::-1], "reversed.csv"))) == found
    assert parts(Data(train=table(tmp_path), seed=1)) != found
    assert data.get_schema()["label_mean"] == pytest.approx(np.mean(targets(only(data))))


def test_only_what_is_missing_is_drawn_and_beside_other_files_only_on_request(tmp_path):
    path, other = table(tmp_path), table(tmp_path, ROWS[:3], "other.csv")

    def sizes(**options):
        return {name: len(part) for name, part in parts(Data(train=path, **options)).items()}

    assert sizes(split="none") == {"train": 200}
    assert sizes(test=other) == {"train": 200, "test/other": 3}
    assert sizes(test=other, split="random") == {"train": 180, "val": 20, "test/other": 3}
    assert sizes(val_fraction=0.25, test_fraction=0) == {"train": 150, "val": 50}
    assert "Nothing is held out" in notes(Data(train=other))
    assert [len(part) for part in parts(Data(train=other, split="random")).values()] == [1, 1, 1]


def test_long_records_are_handled_by_the_part_they_fall_in(tmp_path):
    rows = [(name, text[: 10 + at % 2 * 20], at) for name, text, at in ROWS]
    path = table(tmp_path, rows)
    whole, cropped = parts(Data(train=path)), Data(train=path, max_length=15)
    assert [only(cropped, role).lengths.max() for role in ROLES] == [17, 17, 32]
    short = {name: [x for x in part if int(x[1:]) % 2 == 0] for name, part in whole.items()}
    assert parts(Data(train=path, max_length=15, too_long="drop")) == short


def test_a_split_column_is_honoured(tmp_path):
    marks = [
        ("Train", ""),
        ("train", "True"),
        ("dev", ""),
        ("test", ""),
        ("test_far", ""),
        ("", ""),
    ]
    rows = [(*row, *mark) for row, mark in zip(ROWS, marks, strict=False)]
    path = table(tmp_path, rows, extra=("set", "validation"))
    data = Data(train=path)
    expected = {"train": ["p0"], "val": ["p1", "p2"]}
    assert parts(data) == {**expected, "test/test": ["p3"], "test/test_far": ["p4"]}
    assert "1 record(s) are in no split, such as 'p5'" in notes(data)
    data = Data(train=path, test=table(tmp_path, ROWS[9:10], "own.csv"))
    assert parts(data) == {**expected, "test/own": ["p9"]}
    assert "2 record(s) marked test are unused" in notes(data)
    assert "marked train, yet all are scored" in notes(Data(test=path), "test")
    with pytest.raises(DataError, match="'p5'"):
        parts(Data(train=path, strict=True))
    with pytest.raises(DataError, match="the split 'p0' is unknown"):
        parts(Data(train=path, split_column="id"))


def test_a_column_without_val_gets_one_on_request(tmp_path):
    rows = [(*row, "train" if row[2] < 50 else "test") for row in ROWS[:100]]
    path = table(tmp_path, rows, extra=["fold"])
    official = parts(Data(train=path, split_column="fold"))
    drawn = parts(Data(train=path, split_column="fold", val_fraction=0.2))
    assert list(official) == ["train", "test/test"]
    assert (len(drawn["val"]), drawn["test/test"]) == (10, official["test/test"])


CLUSTERS = {f"p{at}": f"p{at - at % 5}" for at in range(200)}
CLUSTER_FILES = {
    "mmseqs.tsv": "".join(f"{cluster}\t{name}\n" for name, cluster in CLUSTERS.items()),
    "named.csv": "ID,cluster30\n" + "".join(f"{name},{c}\n" for name, c in CLUSTERS.items()),
    "map.json": str(CLUSTERS).replace("'", '"'),
    "cdhit.clstr": "".join(f">Cluster {at // 5}\n0\t30aa, >p{at}... *\n" for at in range(200)),
}


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_clusters_and_equal_sequences_stay_together(tmp_path, name):
    data = Data(train=table(tmp_path), cluster_file=write(tmp_path, name, CLUSTER_FILES[name]))
    families = [{int(name[1:]) % 100 // 5 for name in part} for part in parts(data).values()]
    assert [len(part) for part in families] == [16, 2, 2]


def test_clusters_must_cover_the_data_and_be_several(tmp_path):
    path = table(tmp_path)
    with pytest.raises(DataError, match=r"199 record.*'p1'"):
        parts(Data(train=path, cluster_file=write(tmp_path, "a.tsv", "p0\tp0\n")))
    one = write(tmp_path, "b.tsv", "".join(f"p0\t{name}\n" for name in CLUSTERS))
    with pytest.raises(ConfigError, match="too few independent groups"):
        parts(Data(train=path, cluster_file=one))


def test_many_mutations_go_to_test(tmp_path):
    texts = [letter * count + "A" * (5 - count) for letter in "CDEFG" for count in (1, 2, 3)]
    path = table(tmp_path, [(text, text, 1) for text in texts])
    data = Data(train=path, split="mutations", wild_type="AAAAA", train_mutations=2)
    assert parts(data)["test/test"] == texts[2::3]
    assert len(parts(data)["val"]) == 1
    with pytest.raises(ConfigError, match="1 to 3 mutations"):
        parts(Data(train=path, split="mutations", wild_type="AAAAA"))
    with pytest.raises(DataError, match="cannot be counted"):
        parts(Data(train=path, split="mutations"))


def test_identity_keeps_relatives_together(tmp_path, monkeypatch):
    draw = random.Random(0)
    rows = [
        (
            f"{family}.{member}",
            "".join(draw.choice([x, x, x, draw.choice(LETTERS)]) for x in text),
            1,
        )
        for family, text in enumerate(proteins(20, 120))
        for member in range(5)
    ]
    path = table(tmp_path, [*rows, ("20.0", "MK", 1)])
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(ConfigError, match="apt install mmseqs2"):
            parts(Data(train=path, split="identity"))
    if not shutil.which("mmseqs"):
        pytest.skip("MMseqs2 is not installed")
    data = Data(train=path, split="identity")
    families = [{name.split(".")[0] for name in part} for part in parts(data).values()]
    assert sum(map(len, families)) == 21
    assert min(map(len, families)) >= 2
    monkeypatch.setenv("PATH", str(tmp_path))
    later = Data(train=path, split="identity", schema=data.get_schema(), cache_dir=tmp_path / "new")
    assert parts(later) == parts(data)


def test_a_saved_split_is_an_input(tmp_path):
    marks = ["train", "test", "valid", "train"]
    rows = [(f"={at % 2}", "MK" if at < 2 else "MKV"[at - 1], at, marks[at]) for at in range(4)]
    for rows_, extra in ((ROWS, ()), (rows, ["split"])):
        data = Data(train=table(tmp_path, rows_, extra=extra))
        expected = parts(data)
        data.save_artifacts(tmp_path)
        path = table(tmp_path, [*(row[:3] for row in rows_[::-1]), ("new", "WWW", 0)], "later.csv")
        later = Data(train=path, split_file=tmp_path / "split.csv", seed=7)
        assert parts(later) == expected
        assert "in no split, such as 'new'" in notes(later)
    saved = (tmp_path / "split.csv").read_text()
    assert "\n'=0,train,h" in saved
    later.save_artifacts(tmp_path)
    assert (tmp_path / "split.csv").read_text() == saved
    with pytest.raises(DataError, match="format version 2"):
        parts(Data(train=path, split_file=write(tmp_path, "v2.csv", saved.replace(",1\n", ",2\n"))))
    with pytest.raises(DataError, match="lists none"):
        parts(Data(train=path, split_file=write(tmp_path, "other.csv", "id,split\nx,train\n")))


def test_a_checkpoints_split_is_never_drawn_again(tmp_path):
    path = table(tmp_path)
    data = Data(train=path)
    schema = data.get_schema()
    later = Data(train=path, seed=5, test_fraction=0.5, schema=schema)
    assert parts(later) == parts(data)
    assert "checkpoint's own split" in notes(later)
    assert notes(Data(train=path, schema=schema)) == ""
    trained_on_all = Data(train=path, test=path).get_schema()
    assert not Data(train=path, schema=trained_on_all).datasets("test")
    shorter = table(tmp_path, ROWS[1:], "shorter.csv")
    with pytest.raises(DataError, match=r"split\.csv"):
        Data(train=shorter, schema=schema).setup("test")
    assert "were trained on" in notes(Data(train=shorter, schema=schema, resume="next_epoch"))


@pytest.mark.parametrize(
    "options",
    [
        {"split": "radnom"},
        {"split": "clusters"},
        {"split": "random", "cluster_file": "a.tsv"},
        {"split": "random", "train": None},
        {"val_fraction": 10},
        {"val_fraction": 0.5, "test_fraction": 0.5},
        {"min_identity": 30},
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ConfigError):
        Data(**{"train": "a.csv", **options})
