"""What programs and stored files of earlier releases rely on."""

import json
from pathlib import Path

import pytest
import torch

from evenfeed.datamodules import SecondaryStructureDataModule
from tests.commands import evenfeed
from tests.core import public_api

FIXTURES = Path(__file__).parent / "fixtures"


def test_what_is_public_is_what_was_pinned():
    pinned, current = json.loads(public_api.SNAPSHOT.read_text()), public_api.current()
    lost = {name: set(parts) - set(current.get(name, ())) for name, parts in pinned.items()}
    assert pinned.keys() <= current.keys(), "a public name is gone, which breaks users' programs"
    assert not any(lost.values()), "this breaks users' programs"
    assert current == pinned, (
        "if the addition is meant to stay, run python -m tests.core.public_api"
    )


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("v*")), ids=lambda folder: folder.name)
def test_a_stored_checkpoint_resumes_mid_epoch_to_the_same_weights(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    metrics = evenfeed(tmp_path, "ckpt=mid_epoch.ckpt")
    resumed = torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)
    unbroken = torch.load("unbroken_weights.pt", weights_only=True)
    torch.testing.assert_close(resumed["state_dict"], unbroken, rtol=1e-3, atol=1e-4)
    assert "test/test/q3" in metrics


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("v*")), ids=lambda folder: folder.name)
def test_a_stored_split_gives_the_same_parts(folder):
    data = SecondaryStructureDataModule(
        train=folder / "chains.csv", split_file=folder / "split.csv", seed=7
    )
    found = {
        dataset.record_id(index): name.split("/")[0]
        for name, dataset in data.splits().items()
        for index in range(len(dataset))
    }
    rows = [line.split(",") for line in (folder / "split.csv").read_text().splitlines()[1:]]
    assert found == {row[0]: row[1] for row in rows}
