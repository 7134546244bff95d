import json
import subprocess
import sys

import pytest

from tests.commands import ROOT, evenfeed
from tests.patients.graphs import cohort, write_lines


def test_two_ranks_train_and_score_as_one_does(tmp_path, release):
    """18 patients in batches of 8 give the ranks unequal evaluation steps."""
    test = write_lines(tmp_path / "real.jsonl", cohort(range(1, 10)))
    options = ["task=patients_like_me", f"data.root={release}", f"data.test={test}"]
    options += ["data.num_simulated=40", "data.batch_size=8", "model.embedding_dim=16"]
    options += ["trainer.devices=2", "trainer.strategy=ddp", f"output_dir={tmp_path}/two"]
    subprocess.run([sys.executable, "train.py", *options], cwd=ROOT, check=True, timeout=500)
    two = json.loads((tmp_path / "two/metrics.json").read_text())
    one = evenfeed(tmp_path / "one", "stage=test", f"ckpt={tmp_path}/two/checkpoints/best.ckpt")
    assert one == pytest.approx({name: two[name] for name in one})
    assert "test/real/mrr" in one
