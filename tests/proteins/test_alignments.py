"""trRosetta's data, against tape-proteins wherever it has the same function."""

import shutil

import numpy as np
import pytest
import tape
import torch
from scipy import stats
from torch.testing import assert_close

from evenfeed.datamodules import TrrosettaDataModule, TRRosettaDataset, read_msa
from evenfeed.datamodules.proteins import alignments
from evenfeed.datamodules.proteins.datamodule import SAMPLES
from evenfeed.errors import DataError, MissingFileError


def list_files(root):
    names = "\n".join(sorted(path.name for path in (root / "trrosetta/npz").iterdir()))
    for split in ("train", "valid"):
        (root / f"trrosetta/{split}_files.txt").write_text(names)
    return root


def one_record(root, msa, **arrays):
    """Each pair's distance bin is 1 plus the number of its first residue."""
    length = msa.shape[1]
    dist = np.repeat(2.25 + np.arange(length)[:, None] / 2, length, 1)
    maps = {"dist6d": dist, **{f"{name}6d": dist * 0 for name in ("omega", "theta", "phi")}}
    (root / "trrosetta/npz").mkdir(parents=True)
    np.savez(root / "trrosetta/npz/a.npz", msa=msa, **maps | arrays)
    return list_files(root)


@pytest.fixture
def peer(tmp_path):
    return tape.datasets.TRRosettaDataset(one_record(tmp_path, np.zeros((1, 2), int)), "valid")


def test_items_and_batches_equal_tapes(tmp_path):
    shutil.copytree(SAMPLES / "trrosetta/valid", tmp_path / "trrosetta/npz")
    ours = TRRosettaDataset(list_files(tmp_path), "valid")
    theirs = tape.datasets.TRRosettaDataset(tmp_path, "valid")
    # TAPE's order is the file system's.
    by_id = {theirs.data[at]["id"]: theirs[at] for at in range(len(theirs))}
    expected = [by_id[ours.record_id(at)] for at in range(len(ours))]
    assert_close(list(ours), expected, rtol=0, atol=0)
    assert_close(ours.batch(np.arange(12)), theirs.collate_fn(expected), rtol=0, atol=0)


def test_values_on_the_edges_of_bins_go_where_tapes_do(tmp_path):
    angles = np.resize(np.radians(np.arange(-180, 181, 7.5)), (9, 9))
    dist = np.arange(81).reshape(9, 9)[::-1] / 4
    maps = {"dist6d": dist, "omega6d": angles, "theta6d": angles.astype("f4"), "phi6d": abs(angles)}
    root = one_record(tmp_path, np.zeros((2, 9), np.uint8), **maps)
    item = TRRosettaDataset(root, "valid")[0]
    assert_close(item, tape.datasets.TRRosettaDataset(root, "valid")[0], rtol=0, atol=0)
    assert tuple(bins.max() + 1 for bins in item[1:]) == alignments.BIN_COUNTS


def test_depths_are_drawn_as_tape_draws_them(tmp_path):
    msa = np.stack(np.unravel_index(np.arange(400), (20, 20)), 1).astype(np.uint8)
    root = one_record(tmp_path, msa)
    np.random.seed(0)
    ours, theirs = TRRosettaDataset(root, "train"), tape.datasets.TRRosettaDataset(root, "train")
    drawn = [ours[0][0] for _ in range(600)]
    assert all((rows[0] == 0).all() and len(np.unique(rows, axis=0)) == len(rows) for rows in drawn)
    assert len(np.unique(np.concatenate(drawn), axis=0)) == 400
    their_depths = [len(theirs[0][0]) for _ in range(600)]
    assert stats.ks_2samp(list(map(len, drawn)), their_depths).pvalue > 0.01


def test_one_window_serves_all_arrays_and_stays_put_in_validation(tmp_path):
    root = one_record(tmp_path, np.arange(12, dtype=np.uint8)[None])
    train, valid = (TRRosettaDataset(root, split, max_seqlen=5) for split in ("train", "valid"))
    items = [train[0] for _ in range(100)]
    assert {int(msa[0, 0]) for msa, *_ in items} == set(range(8))
    for msa, dist, *_ in items:
        assert dist[1:, 0].tolist() == (msa[0, 1:] + 1).tolist()
    assert len({valid[0][0].tobytes() for _ in range(20)}) == 1
    assert "1 record(s) are cropped to 5 residues." in valid.notes
    data = TrrosettaDataModule(test=root / "trrosetta/npz", max_length=5)
    assert next(iter(data.test_dataloader()))["dist"].shape == (1, 12, 12)
    with pytest.raises(DataError, match="'a' has 12 residues"):
        TrrosettaDataModule(root=root, max_length=5, too_long="fail").setup("fit")


@pytest.mark.parametrize(("depth", "length"), [(1, 9), (2, 10), (30, 15), (1024, 70)])
def test_features_agree_with_tapes_within_a_thousandth(real_data, peer, depth, length):
    msa = read_msa(real_data / "proteins/msa/1a3a_1_A.a3m.gz")[:depth, 20 : 20 + length]
    one_hot = torch.nn.functional.one_hot(torch.tensor(msa).long(), 21).float()
    weights = peer.reweight(one_hot)
    assert_close(TRRosettaDataset.reweight(one_hot), weights)
    assert_close(TRRosettaDataset.featurize(msa), peer.featurize(msa), rtol=0, atol=1e-3)
    for name in ("extract_features_1d", "extract_features_2d"):
        ours, theirs = (getattr(side, name)(one_hot, weights) for side in (TRRosettaDataset, peer))
        assert_close(ours, theirs, rtol=0, atol=1e-3)


def test_weights_equal_tapes_at_the_threshold_for_every_length(peer):
    for length in range(1, 140):
        msa = np.tril(np.full((length + 1, length), 16 >> length % 5, np.uint8), -1)
        one_hot = torch.nn.functional.one_hot(torch.tensor(msa).long(), 21).float()
        assert_close(TRRosettaDataset.reweight(msa), peer.reweight(one_hot))


def test_real_alignments_are_read_without_their_insertions(real_data):
    folder = real_data / "proteins"
    assert read_msa(folder / "msa/1a3a_1_A.a3m.gz").shape == (1024, 145)
    assert read_msa(folder / "msa/1xcr_1_A.a3m.gz").shape == (588, 313)
    assert read_msa(folder / "msa/hhblits_uniclust_2017_10_1a3a_1_A.a3m.gz").shape[1] == 145
    assert len(read_msa(folder / "beta_lactamase/BLAT_ECOLX.a2m.gz")) == 8403
    assert len(TRRosettaDataset.from_files(folder / "msa", labelled=False)) == 4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.a3m", "#3\t1\r\n>ss_pred\r\nCHH\r\n>q\r\nARN\r\n>q\r\nAdd-\r\nX\r\n\0"),
        ("a.a2m", ">q\nA..RN\n>b\nAdd-X\n"),
        ("a.afa", ">q\na--rn\n>b\nADD-X\n"),
        ("a.sto", "# STOCKHOLM 1.0\nq A..RN\nb Add-X\n//\n"),
    ],
)
def test_formats_give_one_matrix(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_msa(tmp_path / name).tolist() == [[0, 1, 2], [0, 20, 20]]
    notes = TRRosettaDataset.from_files(tmp_path / name, labelled=False).notes
    assert notes == ["1 letter(s) outside the 20 amino acids became gaps."]


def test_insertions_in_the_query_are_counted(tmp_path):
    (tmp_path / "a.a2m").write_text(">q\nmkARN\n>b\n..ARD\n")
    dataset = TRRosettaDataset.from_files(tmp_path / "a.a2m", labelled=False)
    assert dataset.notes == ["2 lower-case query residue(s) are insertions, not in the maps."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">q\nARN\n>b\nAR\n", r"record 2 \('b'\) has 2 aligned columns"),
        ("", "no query"),
        (">q\n" + "A" * 10_001, "past the limit of 10,000"),
        (">q\n" + "A" * 1_501, "at most 1,500"),
    ],
    ids=["ragged", "empty", "wide", "too wide for features"],
)
def test_bad_alignments_are_refused_by_name(tmp_path, text, message):
    (tmp_path / "bad.a3m").write_text(text)
    with pytest.raises(DataError, match=f"bad.a3m.*{message}"):
        TrrosettaDataModule(predict=tmp_path / "bad.a3m", featurize=True).setup("predict")


@pytest.mark.parametrize(
    ("state", "arrays", "message"),
    [
        (21, {}, "from 0 to 20"),
        (0, {"dist6d": np.ones((2, 2))}, "dist6d must be 3 x 3"),
        (0, {"phi6d": np.full((3, 3), 90.0)}, "degrees"),
        (0, {"omega6d": np.array([None])}, "cannot be read"),
    ],
)
def test_bad_records_are_refused_by_name(tmp_path, state, arrays, message):
    with pytest.raises(DataError, match=f"a.npz.*{message}"):
        TRRosettaDataset(one_record(tmp_path, np.full((2, 3), state), **arrays), "train")


def test_a_listed_file_must_exist(tmp_path):
    root = one_record(tmp_path, np.zeros((1, 3), np.uint8))
    assert TrrosettaDataModule(root=root).overlaps()[0].count == 1
    (root / "trrosetta/train_files.txt").write_text("a.npz\nb.npz\n")
    with pytest.raises(MissingFileError, match=r"b\.npz"):
        TRRosettaDataset(root, "train")
