"""The loader's promises, in one process and its workers."""

import multiprocessing
import pickle
import shutil
import tempfile
import tracemalloc
from itertools import islice

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory as pin_memory_of

from evenfeed.datamodules.dataset import Share
from evenfeed.errors import ResumeError
from evenfeed.samplers.dealing import Placement
from tests.events.files import (
    CONFIG,
    assert_equal_batches,
    events,
    id_batches,
    ids,
    module,
    write,
    write_set,
)

WEIGHTED = {
    **CONFIG,
    "selection": "jet_id % 3 > 0",
    "weights": {"use_precomputed_weights": True, "weight_branches": ["pt / 200"]},
}


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("hundred"), [51, 1, 30, 18], row_group=8)


def small(folder, config=CONFIG, **options):
    return module(folder, config, **{"batch_size": 4, "shuffle_window": 24, **options})


def placed(loader, rank, ranks):
    loader.placement = lambda: Placement(rank, ranks)
    return loader


@pytest.mark.parametrize(("ranks", "workers"), [(1, 3), (2, 2), (3, 1), (4, 0)])
def test_every_rank_yields_its_reported_length(tmp_path, ranks, workers):
    write_set(tmp_path, [60, 41])
    loaders = [
        placed(small(tmp_path, num_workers=workers).train_dataloader(), r, ranks)
        for r in range(ranks)
    ]
    shares = [id_batches(loader) for loader in loaders]
    assert (
        {len(share) for share in shares} == {len(loader) for loader in loaders} == {len(shares[0])}
    )
    assert sorted(row for share in shares for batch in share for row in batch) == list(range(101))


@pytest.mark.parametrize("config", [CONFIG, WEIGHTED], ids=["plain", "weighted"])
def test_epochs_differ_and_do_not_depend_on_the_workers(hundred, config):
    def epochs(**options):
        data = small(hundred, config, **options)
        batches = [batch for _ in range(2) for batch in data.train_dataloader()]
        data.teardown()
        return batches

    expected = epochs()
    assert_equal_batches(epochs(num_workers=1), expected)
    assert_equal_batches(epochs(num_workers=2, persistent_workers=True), expected)
    orders = id_batches(expected)
    assert orders[: len(orders) // 2] != orders[len(orders) // 2 :]
    assert id_batches(epochs(seed=1)) != orders


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_workers_predict_the_same_batches_with_or_without_pinning(hundred, monkeypatch):
    def loader(**options):
        return small(None, predict=hundred, **options).predict_dataloader()

    expected = list(loader())
    assert torch.cat([batch[2]["record_index"] for batch in expected]).tolist() == list(range(100))
    for pin_memory in (False, True):
        assert_equal_batches(loader(num_workers=1, pin_memory=pin_memory), expected)
    # Without a GPU torch skips pinning, so its call is made here, on a stand-in.
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    plain = loader()
    share = Share(plain.planner.plan(0), Placement(), with_record_index=True)
    jobs = plain.dataset.jobs(share, for_workers=True)
    pinned = [batch for job in jobs for batch in pin_memory_of(plain.dataset.load(job))]
    assert_equal_batches(pinned, expected)


def test_spawned_workers_give_the_same_batches(hundred):
    spawned = small(hundred, WEIGHTED, num_workers=1, multiprocessing_context="spawn")
    assert_equal_batches(spawned.train_dataloader(), small(hundred, WEIGHTED).train_dataloader())


def test_a_module_can_be_pickled_with_files_open(hundred, tmp_path):
    data = small(hundred, val=hundred, copy_inputs=tmp_path)
    data.setup("fit")
    next(iter(data.val_dataloader()))
    copy = pickle.loads(pickle.dumps(data.datasets("val")["val"]))
    assert copy.batch(np.array([99, 3, 3]))[2]["jet_id"].tolist() == [81, 3, 3]


def test_values_stay_with_their_row_through_the_shuffle(hundred):
    for inputs, labels, observers in small(hundred, WEIGHTED).train_dataloader():
        for points, label, row in zip(
            inputs["points"], labels["_label_"], observers["jet_id"].tolist(), strict=True
        ):
            real = (events(row, 1)["x"][0].to_numpy()[:4] - 1) * np.float32(0.5)
            assert points[0].tolist() == [*real, *[0] * (4 - len(real))]
            assert label == np.searchsorted([51, 52, 82], row, side="right") % 3


@pytest.mark.parametrize("config", [CONFIG, WEIGHTED], ids=["plain", "weighted"])
@pytest.mark.parametrize("stops", [[1], [6], [-4], [0], [5, 9], [30, 40]])
def test_exactly_the_unseen_batches_follow_a_stop(hundred, config, stops):
    def endless(loader):
        while True:
            yield from loader

    reference = small(hundred, config).train_dataloader()
    steps = len(reference)
    expected = id_batches(islice(endless(reference), 3 * steps))
    seen, state = [], None
    for number, stop in enumerate([*(at if at > 0 else steps + at for at in stops), 3 * steps]):
        loader = small(
            hundred, config, num_workers=int(number == 1 and stop == 9)
        ).train_dataloader()
        if state:
            loader.load_state_dict(state)
        seen += id_batches(islice(endless(loader), stop - len(seen)))
        state = loader.state_dict()
    assert seen == expected


def test_what_may_change_on_resuming(hundred, tmp_path):
    loader = small(hundred).train_dataloader()
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), id_batches(batches)
    moved = small(shutil.copytree(hundred, tmp_path / "moved")).train_dataloader()
    moved.load_state_dict(state)
    assert id_batches(moved) == rest
    with pytest.raises(ResumeError, match="shuffle_window=24"):
        small(hundred, shuffle_window=50).train_dataloader().load_state_dict(state)
    with pytest.raises(ResumeError, match="on 1 rank"):
        placed(small(hundred, batch_size=2).train_dataloader(), 0, 2).load_state_dict(state)
    with pytest.raises(ResumeError, match="training data differs"):
        small(hundred, {**CONFIG, "selection": "pt > 1"}).train_dataloader().load_state_dict(state)
    write(tmp_path / "moved/b_001.parquet", events(500, 1, 1))
    with pytest.raises(ResumeError, match="training data differs"):
        small(tmp_path / "moved").train_dataloader().load_state_dict(state)


def test_a_row_that_cannot_be_dealt_is_another_from_epoch_to_epoch(tmp_path):
    write_set(tmp_path, [3, 2])
    loaders = [placed(module(tmp_path, batch_size=1).train_dataloader(), r, 2) for r in (0, 1)]
    left_out = [set(range(5)).difference(*map(ids, loaders)) for _ in range(10)]
    assert all(len(rows) == 1 for rows in left_out)
    assert len(set.union(*left_out)) >= 3


@pytest.mark.parametrize("row_group", [50, 2000])
@pytest.mark.parametrize("named", [True, False])
def test_batches_mix_classes_with_a_window_smaller_than_a_file(tmp_path, row_group, named):
    write_set(tmp_path, [2000, 1500, 1000], row_group=row_group)
    entries = [f"{name}:{tmp_path}/{name}_*" for name in "abc"] if named else tmp_path
    data = module(entries, batch_size=64, shuffle_window=256, val_fraction=0.2)
    for loader in (data.train_dataloader(), data.val_dataloader()):
        assert np.mean([len(labels["_label_"].unique()) == 3 for _, labels, _ in loader]) > 0.9


def test_the_end_of_each_file_validates(tmp_path):
    data = module(write_set(tmp_path, [10, 1, 40]), val_fraction=0.2)
    held_out = [8, 9, 10, *range(43, 51)]
    assert sorted(ids(data.val_dataloader())) == held_out
    assert sorted(ids(data.train_dataloader()) + held_out) == list(range(51))
    assert not any(overlap.count for overlap in data.overlaps())


def test_a_second_run_in_one_process_finds_nothing_left_over(hundred, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    children, runs = set(multiprocessing.active_children()), []
    for _ in range(2):
        data = small(hundred, num_workers=2, persistent_workers=True, copy_inputs=True)
        data.setup("fit")
        runs.append(ids(data.train_dataloader()))
        data.teardown("fit")
        assert set(multiprocessing.active_children()) <= children
        assert not list(tmp_path.rglob("*.parquet"))
    assert runs[0] == runs[1]


def test_ten_times_the_rows_take_no_more_memory_or_open_files(tmp_path):
    def peaks(files):
        folder = tmp_path / str(files)
        folder.mkdir()
        for number in range(files):
            write(folder / f"{number}.parquet", {"jet_id": np.arange(10_000)}, row_group=2000)
        config = {"inputs": {"x": {"length": 8, "vars": ["jet_id"]}}}
        data = module(folder, config, batch_size=8192)
        data.setup("fit")
        process = psutil.Process()
        before = process.num_fds()
        tracemalloc.start()
        opened = max(process.num_fds() for _ in data.train_dataloader()) - before
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, opened

    peaks(1)
    (small_peak, _), (large_peak, opened) = peaks(16), peaks(160)
    assert large_peak < 1.2 * small_peak
    assert opened <= 32
