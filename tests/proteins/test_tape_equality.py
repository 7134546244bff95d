"""Our batches against those of tape-proteins, on real records in its layout."""

import random
import shutil

import numpy as np
import pytest
import tape
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from benchmarks.tape_layout import write_benchmarks
from evenfeed import datamodules
from evenfeed.datamodules import Vocabulary, pad_sequences, registry
from evenfeed.errors import ConfigError

EXACT = {"rtol": 0, "atol": 0}
TASKS = {
    "fluorescence": "FluorescenceDataModule",
    "stability": "StabilityDataModule",
    "remote_homology": "RemoteHomologyDataModule",
    "secondary_structure": "SecondaryStructureDataModule",
    "contact_prediction": "ContactPredictionDataModule",
    "language_modeling": "LanguageModelingDataModule",
}


@pytest.fixture(scope="module")
def master(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tape")
    write_benchmarks(real_data / "proteins", folder, "valid", limit=300)
    return folder


@pytest.fixture
def root(master, tmp_path):
    """A copy, as lmdb will not open a file that an earlier test's TAPE dataset still holds."""
    return shutil.copytree(master, tmp_path / "root")


def batches(dataset):
    return list(DataLoader(dataset, 64, collate_fn=dataset.collate_fn))


@pytest.mark.parametrize("tokenizer", ["iupac", "unirep"])
@pytest.mark.parametrize("task", TASKS)
def test_items_and_batches_equal_tapes(root, task, tokenizer):
    spec, their_spec = registry.get_task_spec(task), tape.registry.registry.get_task_spec(task)
    assert (spec.dataset.__name__, spec.num_labels) == (
        their_spec.dataset.__name__,
        their_spec.num_labels,
    )
    ours = spec.dataset(root, "valid", tokenizer)
    data = getattr(datamodules, TASKS[task])(root=root, batch_size=64, tokenizer=tokenizer)
    fed = list(data.val_dataloader())
    theirs = their_spec.dataset(root, "valid", tokenizer)
    expected = batches(theirs)
    assert_close(batches(ours), expected, **EXACT)
    assert_close(fed, expected, **EXACT)
    items = [ours[at] for at in range(64)]
    assert_close(items, [theirs[at] for at in range(64)], **EXACT)
    assert_close(ours.collate_fn(items), expected[0], **EXACT)


@pytest.mark.parametrize("name", ["pfam/test.fasta", "fluorescence/fluorescence_valid.lmdb"])
def test_embed_equals_tapes(real_data, tmp_path, name):
    source = real_data / "proteins" / name
    copy = shutil.copytree if source.is_dir() else shutil.copy
    path = copy(source, tmp_path / source.name)
    ours, theirs = datamodules.EmbedDataset(path), tape.datasets.EmbedDataset(path)
    assert ours[3][0] == theirs[3][0]
    assert_close(ours[3][1:], theirs[3][1:], **EXACT)
    made, expected = batches(ours), batches(theirs)
    made.append(ours.collate_fn([ours[0], ours[5]]))
    expected.append(theirs.collate_fn([theirs[0], theirs[5]]))
    assert [batch.pop("ids") for batch in made] == [batch.pop("ids") for batch in expected]
    assert_close(made, expected, **EXACT)


def test_masks_agree_with_tapes_in_distribution(root):
    random.seed(0)
    ours = datamodules.MaskedLanguageModelingDataset(root, "valid")
    theirs = tape.datasets.MaskedLanguageModelingDataset(root, "valid")
    assert ours[9][3:] == theirs[9][3:] == (2, 9)
    originals, shares = [], []
    for dataset in (ours, theirs):
        made = batches(dataset)
        ids, mask, targets = (torch.cat([b[key].flatten() for b in made]) for key in made[0])
        chosen = targets >= 0
        originals.append((torch.where(chosen, targets, ids), mask))
        fates = [(ids[chosen] == 1).float().mean(), (ids == targets)[chosen].float().mean()]
        shares.append([chosen.sum() / mask.sum(), *fates])
    assert_close(originals[0], originals[1], **EXACT)
    assert_close(shares[0], shares[1], atol=0.015, rtol=0)
    assert_close(shares[0], list(torch.tensor([0.15, 0.8, 0.105])), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", ["iupac", "unirep"])
def test_vocabularies_equal_tapes(name):
    tokenizer = tape.TAPETokenizer(name)
    letters = "".join(token for token in tokenizer.tokens if len(token) == 1)
    for vocabulary in (Vocabulary.of(name), Vocabulary.of(tokenizer)):
        assert_close(vocabulary.encode(letters), tokenizer.encode(letters), **EXACT)
        assert (vocabulary.pad, vocabulary.mask) == (0, tokenizer.vocab.get("<mask>"))


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pad_sequences_equals_tapes(rank, convert):
    rng = np.random.default_rng(rank)
    items = [convert(rng.integers(9, size=rng.integers(1, 5, rank))) for _ in range(4)]
    for options in ((), (-1,), (2, convert([0.5]).dtype)):
        expected = tape.datasets.pad_sequences(items, *options)
        assert_close(pad_sequences(items, *options), expected, **EXACT)


def test_wrong_names_list_the_right_ones(tmp_path):
    with pytest.raises(ValueError, match=r"train, valid, test_fold_holdout"):
        datamodules.RemoteHomologyDataset(tmp_path, "test")
    with pytest.raises(ConfigError, match="Did you mean 'iupac'"):
        Vocabulary.of("iupak")
