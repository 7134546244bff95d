"""kill -9 of a rank or a worker, in a run started as users start it."""

import time

import psutil
import pytest
import torch

from tests.commands import evenfeed
from tests.launch import free_port, started

RUN = (
    *("train.py", "task=secondary_structure", "model.width=8", "model.depth=1"),
    *("trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2", "trainer.max_epochs=1000"),
    *("data.num_workers=1", "data.batch_size=1", "checkpoint_minutes=0.002"),
)


def wait_for(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, process.output()
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("victim", ["rank 0", "rank 1", "worker"])
def test_the_job_ends_and_goes_on_from_its_last_checkpoint(tmp_path, victim):
    last = tmp_path / "checkpoints/last.ckpt"
    with started([*RUN, f"output_dir={tmp_path}"], MASTER_PORT=free_port()) as process:
        wait_for(lambda: last.exists() or process.poll() is not None, process)
        assert process.poll() is None, process.output()
        first = psutil.Process(process.pid)
        second = next(p for p in first.children() if "ddp_process_1" in " ".join(p.cmdline()))
        everyone = [first, *first.children(recursive=True)]
        {"rank 0": first, "rank 1": second, "worker": second.children()[0]}[victim].kill()
        wait_for(lambda: all(map(has_ended, everyone)), process)
        assert process.wait() != 0

    def state(path):
        return torch.load(path, weights_only=True)["SecondaryStructureDataModule"]

    before = state(last)
    assert before["records_done"] == 2 * before["step"] > 0
    stop = (f"trainer.max_steps={before['step'] + 3}", "trainer.limit_val_batches=1")
    evenfeed(tmp_path, f"ckpt={last}", "data.batch_size=2", "trainer.limit_test_batches=1", *stop)
    assert state(last)["records_done"] == before["records_done"] + 6
