"""TAPE's readers, the allow-list unpickler, and what bad input is told."""

import json
import os
import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

from evenfeed.datamodules import (
    FastaDataset,
    JSONDataset,
    LMDBDataset,
    NPZDataset,
    SecondaryStructureDataModule,
    SecondaryStructureDataset,
    SequenceRegressionDataModule,
    dataset_factory,
)
from evenfeed.datamodules.storage.pickles import load_plain
from evenfeed.errors import ConfigError, DataError, MissingFileError
from tests.proteins.own_files import contents, notes, only, write, write_lmdb

RECORDS = [
    {"primary": "MKV", "ss3": np.array([0, 1, 2]), "label": np.array([1.5], np.float32)},
    {"id": b"b", "primary": b"LA", "ss3": np.array([2.0, 2.0]), "label": np.float64(-2)},
]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_an_lmdb_of_any_pickle_protocol_is_read(tmp_path, protocol):
    path = write_lmdb(tmp_path / "a.lmdb", RECORDS, protocol)
    reader = dataset_factory(path)
    assert isinstance(reader, LMDBDataset)
    assert [record["id"] for record in reader] == ["0", b"b"]
    assert contents(SecondaryStructureDataModule(train=path)) == [
        ("0", "MKV", [0, 1, 2]),
        ("b", "LA", [2, 2]),
    ]
    assert [row[2] for row in contents(SequenceRegressionDataModule(train=path))] == [1.5, -2]


def test_the_real_lmdb_gives_the_records_of_tape(real_data):
    from tape.datasets import LMDBDataset as Reference

    path = real_data / "proteins/fluorescence/fluorescence_valid.lmdb"
    ours = LMDBDataset(path)
    with pytest.MonkeyPatch.context() as patch:  # lmdb refuses to open one file twice
        patch.setattr("lmdb.open", lambda *_, **__: ours._environment.handle)
        reference = Reference(path)
    assert len(ours) == len(reference) == 5362
    for index in range(0, len(ours), 50):
        np.testing.assert_equal(ours[index], reference[index])


def test_a_used_lmdb_goes_to_spawned_workers(tmp_path):
    reader = LMDBDataset(write_lmdb(tmp_path / "a.lmdb", RECORDS))
    assert reader[0]["primary"] == "MKV"
    options = {"num_workers": 2, "multiprocessing_context": "spawn", "timeout": 240}
    batches = DataLoader(reader, collate_fn=list, **options)
    assert [batch[0]["primary"] for batch in batches] == ["MKV", b"LA"]


def test_one_lmdb_opens_twice(tmp_path):
    path = write_lmdb(tmp_path / "a.lmdb", RECORDS)
    first, second = LMDBDataset(path), LMDBDataset(path, in_memory=True)
    data = SecondaryStructureDataModule(train=path, test=path)
    data.setup("fit")
    data.setup("test")
    assert first[0]["primary"] == second[0]["primary"] == "MKV"
    assert len(only(data, "test")) == 2


class _Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: np.array([x], object)])
def test_a_pickle_that_would_run_code_is_refused_by_name(tmp_path, wrap):
    payload = wrap(_Runs(os.mkdir, (str(tmp_path / "ran"),)))
    path = write_lmdb(tmp_path / "a.lmdb", [RECORDS[0], {"primary": "MK", "extra": payload}])
    with pytest.raises(DataError, match=r"a\.lmdb, record 1: .*mkdir"):
        SecondaryStructureDataModule(train=path).setup("fit")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("function", [np.load, np.fromfile, eval, getattr, pickle.loads])
def test_other_functions_of_allowed_libraries_are_refused(function):
    with pytest.raises(pickle.UnpicklingError, match=function.__name__):
        load_plain(pickle.dumps(_Runs(function, ("1",))))


def test_a_damaged_lmdb_is_named(tmp_path):
    path = write_lmdb(tmp_path / "a.lmdb", [RECORDS[0], b"\x80\x03not a pickle"])
    with pytest.raises(DataError, match=r"a\.lmdb, record 1"):
        list(LMDBDataset(path))
    path = write_lmdb(tmp_path / "b.lmdb", [{"primary": "A" * 50_000}] * 4)
    os.truncate(path / "data.mdb", 16_384)
    with pytest.raises(DataError, match="truncated"):
        LMDBDataset(path)


def test_users_files_are_not_written_to(tmp_path):
    path = write_lmdb(tmp_path / "a.lmdb", RECORDS)
    (path / "lock.mdb").unlink()

    def state():
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}

    before = state()
    SecondaryStructureDataModule(train=path).setup("fit")
    assert state() == before


def test_a_wrapped_fasta_record_is_whole(tmp_path):
    reader = dataset_factory(write(tmp_path, "a.faa", ">a\r\nMKV\r\nLAG\r\n\r\n"))
    assert isinstance(reader, FastaDataset)
    assert list(reader) == [{"id": "a", "primary": "MKVLAG", "protein_length": 6}]


def test_repeated_fasta_ids_are_kept_and_named(tmp_path):
    text = ">a TARGET=1\nMK\n>a TARGET=2\nMV\n"
    data = SequenceRegressionDataModule(train=write(tmp_path, "a.fasta", text))
    assert contents(data) == [("a", "MK", 1), ("a", "MV", 2)]
    assert "'a' (records 1 and 2)" in notes(data)
    assert "repeat" not in notes(SequenceRegressionDataModule(train=write(tmp_path, "a.a3m", text)))


def test_json_and_npz_records_get_ids(tmp_path):
    reader = dataset_factory(write(tmp_path, "a.json", '[{"primary": "MK"}, {"id": "x"}]'))
    assert isinstance(reader, JSONDataset)
    assert [record["id"] for record in reader] == ["0", "x"]
    for name in "ba":
        np.savez(tmp_path / name, primary="MK", label=1.0)
    assert [record["id"] for record in dataset_factory(tmp_path)] == ["a", "b"]
    assert contents(SequenceRegressionDataModule(train=tmp_path))[1] == ("b", "MK", 1)
    assert len(NPZDataset(tmp_path, split_files=["b.npz"])) == 1
    with pytest.raises(MissingFileError, match=r"c\.npz"):
        NPZDataset(tmp_path, split_files=["c.npz"])
    np.savez(tmp_path / "c", primary=np.array([{}], object))
    with pytest.raises(DataError, match=r"c\.npz"):
        list(NPZDataset(tmp_path))


def _second(**fields):
    return json.dumps([{"primary": "MK", "label": 1}, {"primary": "MK", "label": 1, **fields}])


BAD_FILES = {
    "tokens.json": (_second(primary=[21, 13, 10]), "record 1.*token numbers"),
    "tokens.csv": ("seq,label\n21 13 10,1\n", "line 2.*token numbers"),
    "tokens.jsonl": ('{"primary": [21, 13], "label": 1}', "line 1.*token numbers"),
    "two.json": (_second(label=[1, 2]), "record 1.*not one value"),
    "object.json": (_second(label={"a": 1}), "record 1.*not one finite"),
    "scalars.json": ("[1]", "record 0"),
    "broken.json": ('[{"primary"', "not valid JSON"),
    "broken.jsonl": ('{"seq": "MK"}\n{"seq"', "line 2"),
    "deep.json": ("[" * 100_000, "limit of 100 levels"),
    "deep.jsonl": ('{"seq":' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
    "word.csv": ("seq,label\nMK,1\nMV,high\n", "line 3, column 'label'.*'high'"),
    "infinite.csv": ("seq,label\nMK,1e40\n", "line 2.*finite"),
    "blank.csv": ("id,seq,label\nx,,1\n", r"line 2 \(id 'x'\).*empty"),
    "columns.csv": ("protein,Tm\nMK,1\n", "'protein', 'Tm'.*data.sequence_column"),
    "label.csv": ("seq,Tm\nMK,1\n", "'seq', 'Tm'.*data.label_column"),
    "twice.csv": ("seq,label,Label\nMK,1,2\n", "two columns"),
    "ragged.csv": ("seq,label\nMK,1,5\n", "line 2: 3 cells under 2"),
    "quote.csv": ('seq,label\nMK,1\n"MV,2\nML,3\n', "line 3"),
    "thousands.tsv": ("seq\tlabel\nMK\t1,234\n", "line 2.*decimals or thousands"),
    "points.csv": ("seq;label\nMK;1.234\n", "line 2.*decimals or thousands"),
    "empty.csv": ("", "empty"),
    "header.csv": ("seq,label\n", "no records"),
    "wide.csv": ("seq,label\nMK,1\n".encode("utf-16"), "UTF-8"),
    "cut.csv.gz": (b"\x1f\x8b\x08\x00", "cannot be read"),
    "fake.xlsx": ("seq,label\n", "Excel workbook"),
    "fake.parquet": ("seq,label\n", "Parquet"),
    "old.xls": (b"\xd0\xcf", "xlsx or CSV"),
    "unlabelled.fasta": (">a\nMK\n", "no record has a label.*label_file"),
    "headless.fasta": ("MKVLAGHEMKVLAGHEMKVLAGHE\n>a TARGET=1\nMK\n", "line 1.*before the first"),
    "long.fasta": (">a TARGET=1\n" + "A" * 100_001, "limit of 100,000"),
    "cut.sto": ("# STOCKHOLM 1.0\na MK\n", "does not end in //"),
    "fake.cif": ("hello", "mmCIF"),
    "notes.docx": ("hello", "format '.docx' is unknown"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name):
    text, message = BAD_FILES[name]
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        SequenceRegressionDataModule(train=write(tmp_path, name, text)).setup("fit")


@pytest.mark.parametrize(
    ("limit", "name", "text"),
    [
        ("storage.lines.MAX_LINE_CHARACTERS", "a.csv", "seq,label\n" + "A" * 200),
        ("storage.fasta.MAX_LINE_CHARACTERS", "a.fasta", ">a\n" + "AAAA\n" * 50),
        ("proteins.fasta_records.MAX_STOCKHOLM_CHARACTERS", "a.sto", "a MK\n" * 50),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, name, text):
    monkeypatch.setattr(f"evenfeed.datamodules.{limit}", 100)
    with pytest.raises(DataError, match="limit of 100 characters"):
        SequenceRegressionDataModule(train=write(tmp_path, name, text)).setup("fit")


def test_brackets_in_json_text_are_not_nesting(tmp_path):
    path = write(tmp_path, "a.json", _second(id='\\"' + "[" * 200))
    assert len(only(SequenceRegressionDataModule(train=path))) == 2


def test_wrong_paths_splits_and_lengths_have_a_way_out(tmp_path):
    with pytest.raises(MissingFileError, match=r"absent\.csv"):
        SecondaryStructureDataModule(train=tmp_path / "absent.csv").setup("fit")
    with pytest.raises(ValueError, match="Did you mean 'cb513'"):
        SecondaryStructureDataset(tmp_path, "cb531")
    with pytest.raises(ConfigError, match=r"data\.train"):
        SequenceRegressionDataModule(root=tmp_path)
    path = write(tmp_path, "a.csv", "id,seq,label\nx,MKV,HH\n")
    with pytest.raises(DataError, match=r"a\.csv, line 2 \(id 'x'\): it has 3 residues but 2"):
        SecondaryStructureDataModule(train=path).setup("fit")


def test_lower_case_and_a_final_stop_are_ordinary_and_other_letters_are_counted(tmp_path):
    path = write(tmp_path, "a.csv", "seq,label\nmkv*,1\nMJ*J,2\n")
    data = SequenceRegressionDataModule(train=path)
    tokens = only(data).batch(np.arange(2))["input_ids"].tolist()
    assert tokens == [[2, 16, 14, 25, 3, 0], [2, 16, 4, 4, 4, 3]]
    assert "'J' x 2" in notes(data)
