"""Batches on their way from real workers to the main process."""

import gc
import multiprocessing
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from evenfeed.samplers.handover import Inbox, Outbox
from tests.core.numbered import NumberedDataModule

LIMITS = [sign * 2**bits + off for bits in (7, 15, 31) for sign in (1, -1) for off in (-1, 0)]


def item(number):
    """They grow, so that blocks are outgrown, and hold the limits of each narrower type."""
    integers = torch.arange(5000 + 3000 * number) % 100
    integers[-1] = LIMITS[number % len(LIMITS)]
    return {
        "integers": integers,
        "strided": integers[: 5000 * 2 : 2],
        "transposed": integers[:5000].view(50, 100).T,
        "floats": torch.full((number, 3), number / 7),
        "half": torch.ones(2, dtype=torch.bfloat16),
        "flags": integers > 50,
        "array": np.arange(number),
    }


def parcels(inbox, **options):
    outbox = Outbox(inbox)
    return DataLoader(
        range(60), 3, collate_fn=lambda numbers: outbox.pack(map(item, numbers)), **options
    )


def assert_all_arrived(items):
    torch.testing.assert_close(items, [item(number) for number in range(60)], rtol=0, atol=0)


def test_kept_batches_stay_equal_while_a_few_blocks_are_used_again():
    inbox = Inbox()
    assert_all_arrived([each for parcel in parcels(inbox, num_workers=2) for each in parcel])
    assert len(inbox.blocks) <= 2 * 4


def test_unread_parcels_are_not_overwritten():
    inbox = Inbox()
    assert_all_arrived([each for parcel in list(parcels(inbox, num_workers=1)) for each in parcel])


def test_abandoned_passes_give_their_blocks_back():
    inbox = Inbox()
    loader = parcels(inbox, num_workers=1, persistent_workers=True)
    for _ in range(10):
        next(iter(loader))
    assert_all_arrived([each for parcel in loader for each in parcel])
    assert len(inbox.blocks) <= 5


def test_pinning_opens_a_parcel(monkeypatch):
    # Without a GPU torch skips pinning, so its call is made here, on a stand-in.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: "pinned")
    inbox = Inbox()
    (parcel,) = islice(parcels(inbox, num_workers=1), 1)
    assert [each["integers"] for each in parcel.pin_memory()] == ["pinned"] * 3


@pytest.mark.parametrize("persistent", [False, True])
def test_two_passes_at_once_do_not_mix(persistent):
    options = {"held_out": 200, "batch_size": 4}
    loader = NumberedDataModule(
        **options, num_workers=2, persistent_workers=persistent
    ).val_dataloader()
    expected = list(NumberedDataModule(**options).val_dataloader())
    pairs = list(zip(loader, islice(loader, 5, None), strict=False))
    torch.testing.assert_close(pairs, list(zip(expected, expected[5:], strict=False)))


def test_a_dropped_datamodule_lets_its_workers_end_without_being_terminated(monkeypatch):
    data = NumberedDataModule(batch_size=4, num_workers=2, persistent_workers=True)
    list(data.train_dataloader())
    workers, terminated = multiprocessing.active_children(), []
    for worker in workers:
        monkeypatch.setattr(worker, "terminate", lambda w=worker: (terminated.append(w), w.kill()))
    del data
    gc.collect()
    assert workers
    assert not terminated
    assert not any(worker.is_alive() for worker in workers)
