"""Real processes over gloo: one to three ranks, and two nodes of two."""

import csv
import json

import pyarrow.parquet as pq
import pytest

from tests.events import ranks
from tests.events.files import write_set
from tests.launch import launch

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.xdist_group("event_ranks")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_data):
    """The inputs, and the run on one rank from whose checkpoints the others go on."""
    folder = tmp_path_factory.mktemp("ranks")
    write_set(folder / "ten", [6, 4])
    write_set(folder / "hundred", [51, 1, 30, 18], row_group=8)
    ranks.run(folder, real_data / "events", 1, 1)
    return folder


@pytest.fixture(scope="module", params=[(1, 1), (2, 1), (3, 1), (2, 2)], ids=str)
def results(request, folder, real_data):
    devices, nodes = request.param
    count = devices * nodes
    if count > 1:
        launch("tests.events.ranks", folder, real_data / "events", devices, nodes, nodes=nodes)
    return [json.loads((folder / f"{rank}-of-{count}.json").read_text()) for rank in range(count)]


def jet_ids(real_data, split):
    files = sorted((real_data / "events/jets_pythia" / split).iterdir())
    return [number for file in files for number in pq.read_table(file)["jet_id"].to_pylist()]


def trained(results, scenario, epoch):
    shares = [result[scenario]["train"][str(epoch)] for result in results]
    assert len({len(share) for share in shares}) == 1
    return sorted(row for share in shares for batch in share for row in batch)


def validated(results, scenario):
    return sorted(row for result in results for row in result[scenario]["val"])


def test_each_jet_comes_once_an_epoch_on_any_workers(results, real_data):
    for epoch in (0, 1):
        assert trained(results, "workers=0", epoch) == sorted(jet_ids(real_data, "train"))
    assert validated(results, "workers=0") == sorted(jet_ids(real_data, "val"))
    for result in results:
        assert result["workers=0"] == result["workers=1"] == result["workers=2"]
        first, second = (
            {row for batch in epoch for row in batch}
            for epoch in result["workers=0"]["train"].values()
        )
        assert first != second or len(results) == 1


def test_staged_files_give_the_same_batches_from_one_copy(results, folder):
    assert all(r["staged"]["train"]["0"] == r["workers=0"]["train"]["0"] for r in results)
    assert len(list((folder / f"staged{len(results)}").rglob("*.parquet"))) == 18


def test_files_of_six_and_four_rows(results):
    assert trained(results, "ten", 1) == validated(results, "ten") == list(range(10))


def test_exactly_the_unseen_batches_follow_a_checkpoint(results):
    for result in results:
        unbroken = result["unbroken"]["train"]
        assert result["mid-epoch"]["train"] == {"0": unbroken["0"][4:], "1": unbroken["1"]}
        assert result["epoch's end"]["train"] == {"1": unbroken["1"]}


def test_ranks_may_change_at_an_epochs_end_only(results):
    assert list(results[0]["from one rank"]["train"]) == ["1"]
    assert trained(results, "from one rank", 1) == list(range(100))
    for result in results:
        assert ("on 1 rank" in result.get("refusal", "")) == (len(results) > 1)


def test_metrics_are_those_of_one_rank(results, folder):
    alone = json.loads((folder / "0-of-1.json").read_text())
    for result in results:
        assert result["metrics"] == pytest.approx(alone["metrics"], rel=1e-5)
        assert result["one row"] == pytest.approx(alone["one row"], rel=1e-5)


def test_predictions_are_in_input_order(results, folder, real_data):
    def read(count):
        with (folder / f"predicted{count}/predictions.csv").open(encoding="utf-8-sig") as file:
            return [(int(r["id"]), float(r["probability_Top"])) for r in csv.DictReader(file)]

    found, alone = dict(read(len(results))), dict(read(1))
    assert list(found) == jet_ids(real_data, "val")
    assert found == pytest.approx(alone, abs=2e-6)


def test_to_filelist_follows_the_process_group(results):
    files = [file for result in results for file in result["filelist"]]
    assert len(files) == len(set(files)) == 12
