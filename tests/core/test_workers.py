import multiprocessing

import numpy as np
import pytest
import torch

from evenfeed.datamodules import MaskedLanguageModelingDataModule
from evenfeed.errors import DataError
from tests.core.numbered import NumberedDataModule, fit


def epochs_of(data, count=2):
    return [
        [{k: v.tolist() for k, v in batch.items()} for batch in data.train_dataloader()]
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def masked_and_cropped(tmp_path_factory):
    path = tmp_path_factory.mktemp("workers") / "proteins.fasta"
    rng = np.random.default_rng(0)
    sequences = ["".join(rng.choice(list("ACDEFGHIKL"), 10 + n % 40)) for n in range(200)]
    path.write_text("".join(f">p{n}\n{sequence}\n" for n, sequence in enumerate(sequences)))
    return {"train": path, "val": path, "max_length": 30, "max_tokens": 128}


@pytest.mark.parametrize(
    ("workers", "context", "persistent"),
    [(1, "fork", False), (3, "fork", True), (2, "spawn", True), (1, "forkserver", True)],
)
def test_batches_masks_and_crops_do_not_depend_on_workers(
    masked_and_cropped, workers, context, persistent
):
    expected = epochs_of(MaskedLanguageModelingDataModule(**masked_and_cropped))
    data = MaskedLanguageModelingDataModule(
        **masked_and_cropped,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=persistent,
    )
    assert epochs_of(data) == expected
    assert expected[0] != expected[1]
    data.teardown()
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_names_its_record(workers):
    data = NumberedDataModule(batch_size=4, broken=7, num_workers=workers)
    with pytest.raises(DataError, match=r"^numbers: .* record 'n7' .*KeyError"):
        list(data.train_dataloader())


def test_two_runs_in_one_process_agree_and_leave_no_workers():
    data = {"batch_size": 4, "num_workers": 2, "persistent_workers": True}
    assert fit(data, limit_train_batches=2).trained == fit(data, limit_train_batches=2).trained
    assert multiprocessing.active_children() == []


def test_batches_from_workers_are_writable_and_independent():
    first, second, *_ = NumberedDataModule(batch_size=4, num_workers=1).train_dataloader()
    before = second["x"].clone()
    first["x"].zero_()
    assert torch.equal(second["x"], before)


def test_workers_leave_the_global_generator_alone():
    state = torch.get_rng_state()
    list(NumberedDataModule(batch_size=4, num_workers=1).train_dataloader())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("workers", [0, 1])
def test_asking_for_pinned_memory_gives_the_same_batches(workers):
    pinned = NumberedDataModule(batch_size=4, pin_memory=True, num_workers=workers)
    assert epochs_of(pinned) == epochs_of(NumberedDataModule(batch_size=4))
