import json

import pytest

from tests.commands import evenfeed
from tests.core import every_task
from tests.launch import launch


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-ranks")
    launch(every_task.__name__, folder, torchrun_ranks=2)
    return folder


@pytest.mark.parametrize("task", every_task.TRAINED_TASKS)
def test_metrics_are_the_same_on_one_rank_and_on_two(two_ranks, tmp_path, task):
    on_two = json.loads((two_ranks / task / "metrics.json").read_text())
    on_one = evenfeed(tmp_path, "stage=test", f"ckpt={two_ranks}/{task}/checkpoints/best.ckpt")
    assert on_one
    # A batch that is split to even the ranks may round differently.
    assert on_one == pytest.approx({name: on_two[name] for name in on_one}, rel=1e-4, abs=1e-4)
