"""Masks, crops, splits and contact maps."""

import json

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from evenfeed import datamodules
from evenfeed.datamodules import BetaModelingDataset, UniModelingDataset, Vocabulary
from evenfeed.datamodules.proteins.datamodule import SAMPLES
from evenfeed.errors import ConfigError, DataError


def write_family(root, sequences, name="train_combined"):
    (root / "unilanguage").mkdir(parents=True, exist_ok=True)
    text = "".join(f">s{at}\n{sequence}\n" for at, sequence in enumerate(sequences))
    (root / f"unilanguage/{name}.fasta").write_text(text)
    return root


def random_sequences(count):
    letters = np.random.default_rng(0).choice(list("ADEFHIKLMPQRSVWY"), (count, 30))
    return ["".join(row) for row in letters]


def test_only_residues_are_masked_and_only_by_residues(tmp_path):
    dataset = BetaModelingDataset(write_family(tmp_path, ["MKV"] * 2000), "train", mask_rate=1.0)
    batch, tokens = dataset.batch(np.arange(2000)), Vocabulary.of("iupac")
    assert batch["targets"].unique(dim=0).tolist() == [[-1, *tokens.encode("MKV")[1:-1], -1]]
    assert batch["input_ids"][:, [0, -1]].unique(dim=0).tolist() == [[tokens.cls, tokens.sep]]
    allowed = {tokens.mask, *tokens.encode("ACDEFGHIKLMNPQRSTVWY")[1:-1]}
    assert set(batch["input_ids"][:, 1:-1].flatten().tolist()) == allowed
    assert len(dataset[0]) == 3


def test_masks_change_with_the_epoch_in_training_only(tmp_path):
    for split in ("train", "valid"):
        write_family(tmp_path, random_sequences(20), f"{split}_combined")
    train, valid = (BetaModelingDataset(tmp_path, split) for split in ("train", "valid"))
    rows = np.arange(20)
    assert_close(valid.batch(rows, epoch=0), valid.batch(rows, epoch=3))
    targets = train.batch(rows, epoch=3)["targets"]
    assert not torch.equal(targets, train.batch(rows, epoch=0)["targets"])
    assert_close(train.batch(rows[7:9], epoch=3)["targets"], targets[7:9])


def test_masking_refuses_what_cannot_work(tmp_path):
    root = write_family(tmp_path, ["MKV"])
    with pytest.raises(ConfigError, match="'unirep' has no mask token"):
        BetaModelingDataset(root, "train", "unirep")
    with pytest.raises(ConfigError, match="mask_rate=15"):
        BetaModelingDataset(root, "train", mask_rate=15)


def test_unilanguage_is_split_by_sequence(tmp_path):
    def splits(root, sequences):
        write_family(root, sequences, "PF00144_full_length_sequences_labeled")
        datasets = [UniModelingDataset(root, split) for split in UniModelingDataset.splits]
        fed = datamodules.UnilanguageDataModule(root=root).splits()
        assert list(fed) == ["train", "val", "test/holdout"]
        assert [data.fingerprint for data in fed.values()] == [d.fingerprint for d in datasets]
        assert sum(map(len, datasets)) == len(sequences)
        return [{sequences[int(d.record_id(at)[1:])] for at in range(len(d))} for d in datasets]

    sequences = random_sequences(1000)
    parts = splits(tmp_path / "a", sequences)
    assert list(map(len, parts)) == pytest.approx([800, 100, 100], abs=45)
    assert splits(tmp_path / "b", sequences[::-1] + sequences[:200]) == parts


def test_a_crop_moves_labels_with_residues_and_is_reported(tmp_path):
    (path := tmp_path / "a.csv").write_text("sequence,label\nMKVLAGHE,CHHHHEEC\n")
    data = datamodules.SecondaryStructureDataModule(train=path, test=path, max_length=5)
    dataset, tokens = data.datasets("train")["train"], Vocabulary.of("iupac")
    starts = set()
    for epoch in range(40):
        batch = dataset.batch(np.array([0]), epoch=epoch)
        start = tokens.encode("MKVLAGHE").tolist().index(batch["input_ids"][0, 1]) - 1
        assert_close(batch["input_ids"][0].numpy(), tokens.encode("MKVLAGHE"[start : start + 5]))
        labels = ["HEC".index(state) for state in "CHHHHEEC"[start : start + 5]]
        assert batch["targets"].tolist() == [[-1, *labels, -1]]
        starts.add(start)
    assert starts == {0, 1, 2, 3}
    assert "1 record(s) are cropped to 5 residues." in dataset.notes
    assert next(iter(data.test_dataloader()))["targets"].shape == (1, 10)


def test_each_policy_for_long_records_applies_before_the_model(tmp_path):
    (path := tmp_path / "a.fasta").write_text(f">short\nMKV\n>long\n{'A' * 1023}\n")

    def dataset(policy):
        return datamodules.EmbedDataset(path, max_length=1022, too_long=policy)

    assert dataset("crop").lengths.tolist() == [5, 1024]
    assert dataset("drop").lengths.tolist() == [5]
    assert "such as 'long'" in dataset("drop").notes[-1]
    with pytest.raises(DataError, match="record 'long' has 1023 residues"):
        dataset("fail")


def test_a_crop_moves_the_map_with_residues(tmp_path):
    points = np.random.default_rng(0).normal(0, 4, (20, 3))
    points[11] = np.nan
    record = {"primary": "ACDEFGHIKLMNPQRSTVWY", "tertiary": points.tolist()}
    (path := tmp_path / "a.json").write_text(json.dumps([record]))
    whole = np.where(np.isnan(distances := cdist(points, points)), -1, distances < 8)
    whole[abs(np.subtract.outer(range(20), range(20))) < 6] = -1
    data = datamodules.ContactPredictionDataModule(train=path, max_length=12)
    for epoch in range(10):
        batch = data.datasets("train")["train"].batch(np.array([0]), epoch=epoch)
        tokens = Vocabulary.of("iupac").encode(record["primary"]).tolist()
        window = slice(start := tokens.index(batch["input_ids"][0, 1]) - 1, start + 12)
        assert batch["targets"][0].tolist() == whole[window, window].tolist()
        assert batch["protein_length"].tolist() == [12]


@pytest.mark.parametrize(
    ("tertiary", "message"),
    [
        ([[0, 0, 0]], r"shape \(1, 3\)"),
        ([[0, 0, 0], [380, 0, 0]], "380 apart.*ångströms"),
        ([[0, 0], "x"], "three numbers"),
    ],
)
def test_bad_coordinates_name_their_record(tmp_path, tertiary, message):
    record = {"id": "p1", "primary": "MK", "tertiary": tertiary}
    (path := tmp_path / "a.json").write_text(json.dumps([record]))
    with pytest.raises(DataError, match=f"a.json.*'p1'.*{message}"):
        datamodules.ContactPredictionDataModule(train=path).setup("fit")


def test_maps_are_budgeted_by_length_squared():
    data = datamodules.ContactPredictionDataModule(max_tokens=30_000)
    sizes = [batch["targets"].numel() for batch in data.val_dataloader()]
    assert 20_000 < max(sizes) <= 30_000


def test_only_variants_of_one_protein_have_a_consensus(tmp_path):
    parent, *others = random_sequences(40)
    variants = [parent[:at] + "C" + parent[at + 1 :] for at in range(30)] + [parent[1:]]
    expected = Vocabulary.of("iupac").encode(parent)[1:-1].tolist()
    for name, sequences, consensus in (("a", variants, expected), ("b", others, None)):
        dataset = BetaModelingDataset(write_family(tmp_path / name, sequences), "train")
        assert dataset.consensus() == consensus


def test_the_samples_stay_under_five_megabytes():
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*") if path.is_file()) < 5e6
