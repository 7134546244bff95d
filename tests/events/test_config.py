"""The data YAML and its expressions."""

import awkward as ak
import numpy as np
import pytest
import yaml

from evenfeed.datamodules.events import columns, kernels
from evenfeed.datamodules.events.expressions import Expression
from evenfeed.errors import ConfigError, DataError
from tests.events.files import CONFIG, assert_equal_batches, events, ids, module, write

CLEAN = yaml.safe_dump(CONFIG)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("config") / "a.parquet", events(0, 100))


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "open('a.txt', 'w')",
        "eval('1')",
        "np.load('a.npy')",
        "np.ctypeslib.load_library",
        "np.random.rand(len(x))",
        "_batch_permute_indices(x)",
        "ak.to_parquet(x, 'a.parquet')",
        "x.tofile('a.txt')",
        "x.__class__",
        "np.add.__self__",
        "np",
        "(lambda: 1)()",
        "[v for v in x]",
        "f'{x}'",
        "(y := 1)",
        "np.add(*x)",
        "np.add(x, x, out=x)",
        "x > 0 and x < 1",
        "0 < x < 1",
        "x +",
        "-" * 500 + "x",
        "x" + " + x" * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_on_the_allow_list_is_refused_unrun(text):
    with pytest.raises(ConfigError, match="here: cannot use"):
        Expression(text, "here")


@pytest.mark.parametrize(
    "text",
    [
        "9 ** 9 ** 9",
        "1 << 10 ** 12",
        "'a' * 10 ** 12",
        "_pad(x, 10 ** 9)",
        "np.log(pt, pt)",
        "x[:, 3]",
        "pt[:0]",
    ],
)
def test_an_expression_that_cannot_work_is_named_before_training(file, text):
    config = {**CONFIG, "new_variables": {"made": text}, "observers": ["made"]}
    with pytest.raises(DataError, match=r"a\.parquet, rows .* cannot compute made ="):
        module(file, config).setup("fit")


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("x * pt - 1", lambda x, pt: x * pt - 1),
        ("(x > 0) & (pt < 50)", lambda x, pt: (x > 0) & (pt < 50)),
        ("np.where(x > 0, pt, x)", lambda x, pt: ak.where(x > 0, pt, x)),
        ("ak.values_astype(x * 9, 'int8')", lambda x, pt: ak.values_astype(x * 9, "int8")),
        ("ak.full_like(x, 3)", lambda x, pt: ak.full_like(x, 3)),
        ("x[x > 0] + pt", lambda x, pt: x[x > 0] + pt),
        ("x[:, 1:] - x[:, :-1]", lambda x, pt: x[:, 1:] - x[:, :-1]),
        ("ak.fill_none(ak.firsts(x), 7)", lambda x, pt: ak.fill_none(ak.firsts(x), 7)),
    ],
)
def test_flat_arithmetic_gives_what_awkward_gives(text, reference):
    source = events(0, 30)
    found = Expression(text, "")(lambda name: columns.simplified(source[name]))
    assert columns.to_awkward(found).tolist() == reference(source["x"], source["pt"]).tolist()


def test_hypot_is_numpys():
    rng = np.random.default_rng(0)
    special = [0, 1, np.inf, -np.inf, np.nan, 3e38, 1e-44]
    pairs = rng.normal(size=(2, 100_000)) * 10.0 ** rng.integers(-3, 4, (2, 100_000))
    x, y = np.hstack([pairs, np.reshape(np.meshgrid(special, special), (2, -1))]).astype("float32")
    with np.errstate(over="ignore"):
        np.testing.assert_array_max_ulp(kernels.hypot(x, y), np.hypot(x, y), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "bucketing: {var: pt, bins: 3}", "bucketing is not supported"),
        (CLEAN + "selections: pt > 0", "selections is not supported. Did you mean 'selection'"),
        (CLEAN.replace("length", "lenght"), "inputs.points.lenght is not supported"),
        (CLEAN + "weights: {reweight_mode: flat}", "weights.reweight_mode is not supported"),
        (CLEAN + "observers: [pt]", "line 16 .* 'observers' is repeated"),
        (CLEAN.replace("0.5", "0,5"), r"vars\[0\]\[2\] must be a number, not '0,5'"),
        (CLEAN.replace("length: 4", "length: 4000000000"), "length must be null or a whole"),
        (CLEAN.replace("  points", "\tpoints"), "line 2 is not valid YAML"),
        (CLEAN + "new_variables: {a: b, b: a + 1}", "defined by each other"),
        (CLEAN + "selection: !!python/name:os.getcwd", "not valid YAML"),
        (CLEAN + "---\n" + CLEAN, "2 YAML documents"),
        ("[" * 5000, "not valid YAML"),
        ("- a\n- b", "must be a mapping"),
        ("", "0 YAML documents"),
    ],
    ids=lambda text: text[-25:],
)
def test_a_faulty_yaml_is_refused_by_file_and_key(file, tmp_path, text, message):
    (tmp_path / "data.yaml").write_text(text)
    with pytest.raises(ConfigError, match=rf"data\.yaml.*{message}"):
        module(file, tmp_path / "data.yaml").setup("fit")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN + "...\n---\n",
        CLEAN.replace("0.5", "5e-1").replace("simple", "Simple").replace("is_a", "' is_a '"),
        CLEAN + "selection:\nweights:\nnew_variables:\nbucketing:\nmonitor_variables:\n",
        CLEAN.replace("\n- jet_id", " jet_id"),
        CLEAN.replace("length: 4", "<<: {length: 4}"),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
    ],
    ids=range(7),
)
def test_a_yaml_as_people_save_it_reads_like_the_clean_one(file, tmp_path, text):
    (tmp_path / "data.yaml").write_bytes(text.encode())
    configs = CONFIG, tmp_path / "data.yaml"
    assert_equal_batches(*(module(config=c, test=file).test_dataloader() for c in configs))


def test_each_role_has_its_selection_and_says_what_it_left_out(file):
    config = {**CONFIG, "selection": "pt < 30", "test_time_selection": "ak.firsts(x) > -2"}
    data = module(file, config, val=file, test=file)
    passing = [row for row in range(100) if row * 37 % 100 < 30]
    assert sorted(ids(data.train_dataloader())) == sorted(ids(data.val_dataloader())) == passing
    assert ids(data.test_dataloader()) == [row for row in range(100) if row % 7]
    assert data.datasets("train")["train"].notes == ["70 of 100 rows fail pt < 30."]
    with pytest.raises(DataError, match=r"no records are left.*100 of 100 rows fail"):
        module(file, {**CONFIG, "selection": "pt < 0"}).setup("fit")
    with pytest.raises(DataError, match="not one number a row"):
        module(file, {**CONFIG, "selection": "x > 0"}).setup("fit")


def test_nan_becomes_zero_and_is_said_once(file, caplog):
    inputs = {"points": {"length": 4, "vars": ["never_real"]}}
    config = {**CONFIG, "new_variables": {"never_real": "np.sqrt(x - 2)"}, "inputs": inputs}
    assert not any(batch[0]["points"].any() for batch in module(file, config).train_dataloader())
    assert caplog.text.count("never_real has NaN") == 1


def test_observers_that_only_test_files_have_are_reported(file):
    config = {**CONFIG, "observers": ["jet_id", "score"]}
    assert "score" in module(file, config).datasets("train")["train"].notes[0]
    with pytest.raises(DataError, match="no column 'score'"):
        module(config=config, test=file).setup("test")


def test_precomputed_weights_draw_rows_and_report_the_odd_ones(file):
    weights = {"use_precomputed_weights": True, "weight_branches": ["pt - 80", "0.1"]}
    data = module(file, {**CONFIG, "weights": weights}, val=file)
    drawn = ids(data.train_dataloader())
    assert all(row * 37 % 100 > 80 for row in drawn)
    assert len(drawn) == 87  # weights of 14.5 in all, offered six times
    notes = " ".join(data.datasets("train")["train"].notes)
    assert "81 rows have no positive weight" in notes
    assert "9 rows have a weight above 1" in notes
    assert sorted(ids(data.val_dataloader())) == list(range(100))
