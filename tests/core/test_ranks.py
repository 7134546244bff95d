"""Real processes: Lightning's launcher on 2 ranks, torchrun on 3, and two nodes of two."""

import pytest

from tests.core import rank_scenarios
from tests.core.numbered import ids_of, read_ranks
from tests.launch import launch

EVERY_RECORD = list(range(101))
pytestmark = [pytest.mark.parametrize("ranks", [1, 2, 3, 4]), pytest.mark.timeout(1500)]
both_samplers = pytest.mark.parametrize("name", ["fixed", "budget"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    rows = [f"{'A' * length},{'H' * length}\n" for length in range(1, 24)]
    (folder / "proteins.csv").write_text("seq,label\n" + "".join(rows))
    module = rank_scenarios.__name__
    # Two ranks go first: the others resume their checkpoints.
    (folder / "2.log").write_text(launch(module, folder, 2, 1))
    rank_scenarios.scenarios(folder, 1, 1)
    launch(module, folder, 3, 1, torchrun_ranks=3)
    launch(module, folder, 2, 2, nodes=2)
    return folder


@pytest.fixture
def seen(folder, ranks):
    return read_ranks(folder, ranks)


def over_ranks(seen, key, epoch):
    return sorted(number for rank in seen for number in ids_of(rank[key], epoch))


@both_samplers
def test_each_record_is_trained_once_in_equal_steps(seen, name):
    assert over_ranks(seen, name, 0) == over_ranks(seen, name, 1) == EVERY_RECORD
    assert len({len(rank[name]) for rank in seen}) == 1
    assert ids_of(seen[0][name], 0) != ids_of(seen[0][name], 1)


@both_samplers
def test_workers_change_nothing(seen, name):
    for rank in seen:
        assert rank[name] == rank[f"{name} 1 workers"] == rank[f"{name} 2 workers"]


@both_samplers
def test_each_record_is_validated_once(seen, name):
    assert sorted(n for rank in seen for n in rank[f"{name} validated"]) == [0, 1, 2, 3, 4]
    assert seen[0][f"{name} mean"] == pytest.approx(2)


@both_samplers
def test_the_same_ranks_resume_batch_for_batch(seen, ranks, name):
    for rank in seen:
        assert rank[f"{name} from batch-3 of {ranks}"] == rank[name][3:]
        assert rank[f"{name} from epoch of {ranks}"] == rank[name][len(rank[name]) // 2 :]


@both_samplers
def test_other_ranks_get_exactly_the_unseen_records(folder, seen, name):
    before = [number for rank in read_ranks(folder, 2) for number in ids_of(rank[name][:3], 0)]
    mid_epoch, at_end = f"{name} from batch-3 of 2", f"{name} from epoch of 2"
    assert sorted(before + over_ranks(seen, mid_epoch, 0)) == EVERY_RECORD
    assert over_ranks(seen, at_end, 0) == []
    assert over_ranks(seen, mid_epoch, 1) == over_ranks(seen, at_end, 1) == EVERY_RECORD
    assert len({len(rank[mid_epoch]) for rank in seen}) == 1
    assert all(rank[f"{name} twice from 2"] == rank[mid_epoch][1:] for rank in seen)


def test_another_global_batch_is_refused_with_the_size_to_set(seen, ranks):
    assert f"data.batch_size={12 // ranks} on {ranks} rank" in seen[0]["other batch"]


def test_a_remainder_is_announced_and_rotates(folder, seen, ranks):
    kept = [tuple(over_ranks(seen, "singles", epoch)) for epoch in range(3)]
    assert all(len(set(records)) == len(records) == 5 - 5 % ranks for records in kept)
    assert (folder / "2.log").read_text().count("up to 1 will be left out") == 1
    if ranks > 1:
        assert kept[0] != kept[1] != kept[2]
        assert "cannot be split into equal steps" in seen[0]["strict"]


def test_idle_ranks_suit_our_tasks_and_are_refused_for_others(seen, ranks):
    for rank in seen:
        assert rank["task 1"] == {"test/test/count": 1, "test/test/mean": 0}
        assert rank["task 5"] == {"test/test/count": 5, "test/test/mean": 2}
        assert ("Use fewer devices" in (rank["user idle"] or "")) == (ranks > 1)


@pytest.mark.parametrize("size", [1, 5])
def test_predictions_come_in_input_order(folder, ranks, size):
    lines = (folder / f"predicted-{size}-{ranks}/predictions.csv").read_text().split()
    assert lines == ["id,prediction", *(f"n{index},{index}" for index in range(size))]


def test_proteins_arrive_once_with_shared_or_separate_caches(seen):
    assert sorted(len(row) for rank in seen for row in rank["proteins"]) == list(range(1, 24))


def test_ranks_that_disagree_are_refused(seen, ranks):
    for rank in seen:
        assert ("differ in their seed" in (rank["other seeds"] or "")) == (ranks > 1)
        assert ("differ in their max_tokens" in (rank["other budgets"] or "")) == (ranks > 1)
