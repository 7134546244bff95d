import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from evenfeed.datamodules.events.formats import ParquetReader
from evenfeed.errors import ConfigError, DataError
from tests.events.files import CONFIG, assert_equal_batches, events, ids, module, write, write_set

SUFFIXES = [".parquet", ".root", ".h5", ".npz"]


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_every_format_gives_the_batches_of_parquet(tmp_path, suffix):
    folders = [write_set(tmp_path / s, [40, 1, 23], suffix=s) for s in (".parquet", suffix)]
    modules = [module(folder, test=folder, batch_size=7, shuffle_window=20) for folder in folders]
    assert_equal_batches(*(data.test_dataloader() for data in modules))
    assert sorted(ids(modules[1].train_dataloader())) == list(range(64))


def test_the_real_root_and_parquet_files_give_equal_batches(real_data):
    folders = [real_data / "events/jets_pythia" / name for name in ("val", "val_root")]
    modules = [module(f, real_data / "events/jets.yaml", val=f, test=f) for f in folders]
    for loader in ("train_dataloader", "val_dataloader", "test_dataloader"):
        assert_equal_batches(*(getattr(data, loader)() for data in modules))


def test_rntuples_are_read(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mkrntuple("events", events(0, 20)).extend(events(20, 10))
    paths = tmp_path / "a.root", write(tmp_path / "a.parquet", events(0, 30))
    assert_equal_batches(*(module(test=path).test_dataloader() for path in paths))


def test_several_trees_need_a_name(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("one", {"jet_id": np.arange(3)})
        file.mkdir("folder").mktree("two", {"jet_id": np.arange(5)})
    config = {"observers": ["jet_id"]}
    with pytest.raises(DataError, match=r"a\.root has 2 trees.*treename"):
        module(tmp_path / "a.root", config).setup("fit")
    data = module(tmp_path / "a.root", {**config, "treename": "folder/two"})
    assert sorted(ids(data.train_dataloader())) == list(range(5))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_file_is_named_before_training(tmp_path, suffix, kept):
    damaged = write_set(tmp_path, [30, 300, 30], suffix=suffix) / f"b_001{suffix}"
    os.truncate(damaged, int(damaged.stat().st_size * kept))
    with pytest.raises(DataError, match=f"b_001{suffix} is truncated"):
        module(tmp_path).setup("fit")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_missing_column_and_a_differing_type_are_named_before_training(tmp_path, suffix):
    write_set(tmp_path, [5, 5], suffix=suffix)
    columns = events(10, 5)
    write(tmp_path / f"odd{suffix}", {k: v for k, v in columns.items() if k != "x"})
    with pytest.raises(DataError, match=f"odd{suffix} has no column 'x'"):
        module(tmp_path).setup("fit")
    write(tmp_path / f"odd{suffix}", {**columns, "jet_id": columns["pt"]})
    with pytest.raises(DataError, match=f"odd{suffix}: column 'jet_id' holds float32, but int64"):
        module(tmp_path).setup("fit")


@pytest.mark.parametrize("marks", [(0, 0), (1, 1), (2, -1)])
def test_a_row_without_exactly_one_label_is_named_before_training(tmp_path, marks):
    columns = events(0, 50)
    columns["is_a"][41], columns["is_b"][41] = marks
    with pytest.raises(DataError, match=r"a\.parquet, row 41: exactly one label"):
        module(write(tmp_path / "a.parquet", columns)).setup("fit")


def test_damage_inside_a_file_is_named_by_the_worker_that_meets_it(tmp_path):
    path = write(tmp_path / "a.parquet", events(0, 64))
    chunk = pq.read_metadata(path).row_group(2).column(2)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * 32)
    with pytest.raises(DataError, match=r"a\.parquet is truncated, damaged"):
        ids(module(path, num_workers=1).train_dataloader())


def test_empty_files_are_reported(tmp_path):
    (dataset,) = module(write_set(tmp_path, [4, 0, 3])).datasets("train").values()
    assert len(dataset) == 7
    assert "b_001.parquet" in dataset.notes[0]


def test_unusable_files_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", jet_id=np.array([[1], [2, 3]], object))
    with pytest.raises(DataError, match="could run code"):
        module(tmp_path / "a.npz", None).setup("fit")
    np.savez(tmp_path / "b.npz", x=np.arange(3), y=np.arange(4))
    with pytest.raises(DataError, match="x has 3, y has 4"):
        module(tmp_path / "b.npz", None).setup("fit")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DataError, match=r"notes\.txt is not an event file"):
        module(tmp_path / "notes.*").setup("fit")
    with pytest.raises(ConfigError, match="remote"):
        module("root://example.invalid//a.root").setup("fit")


def test_without_a_yaml_every_column_is_passed_through(tmp_path):
    columns = {
        "name": ["a", "=b", "007"],
        "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int16(), 2)),
        "nested": [[[1]], [], [[2, 3], []]],
        "flag": [True, False, True],
        "gaps": [1.0, None, 2.0],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=2)
    ((inputs, labels, found),) = module(config=None, test=tmp_path).test_dataloader()
    assert inputs == labels == {}
    assert found["name"] == columns["name"]
    assert found["fixed"].tolist() == columns["fixed"].to_pylist()
    assert found["nested"].tolist() == columns["nested"]
    assert found["flag"].tolist() == columns["flag"]
    assert found["gaps"].isnan().tolist() == [False, True, False]


def test_null_lists_are_refused(tmp_path):
    pq.write_table(pa.table({"x": [[1.0], None]}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="'x' has null entries"):
        module(tmp_path, None).setup("fit")


@pytest.fixture
def reads(monkeypatch):
    """The file, columns and row groups of each read of Parquet data."""
    calls, original = [], ParquetReader.read

    def read(self, names, bounds, row_groups):
        calls.extend((self.path.name, tuple(names), at) for at in row_groups)
        return original(self, names, bounds, row_groups)

    monkeypatch.setattr(ParquetReader, "read", read)
    return calls


def test_only_the_columns_asked_for_are_read(tmp_path, reads):
    config = {**CONFIG, "new_variables": {"unused": "pt * absent"}}
    ids(module(write_set(tmp_path, [40]), config).train_dataloader())
    assert {name for _, names, _ in reads for name in names} == {
        "x",
        "jet_id",
        "is_a",
        "is_b",
        "is_c",
    }


def test_passing_rows_are_counted_once_until_something_changes(tmp_path, reads):
    def counted(selection, threshold="50"):
        reads.clear()
        config = {**CONFIG, "selection": selection, "new_variables": {"cut": threshold}}
        return len(module(tmp_path, config).datasets("train")["train"]), len(reads)

    write_set(tmp_path, [100, 100])
    assert counted("pt < cut") == (100, 15)
    assert counted("pt < cut") == (100, 1)  # the trial of the first row
    assert counted("pt < cut", "10") == (20, 15)
    write(tmp_path / "b_001.parquet", events(100, 200))
    assert counted("pt < cut") == (150, 14)


def test_resuming_reads_only_the_open_window_again(tmp_path, reads):
    write_set(tmp_path, [640] * 3)
    loader = module(tmp_path, batch_size=16, shuffle_window=192).train_dataloader()
    for _ in zip(range(115), loader, strict=False):
        pass
    resumed = module(tmp_path, batch_size=16, shuffle_window=192).train_dataloader()
    resumed.load_state_dict(loader.state_dict())
    reads.clear()
    assert len(ids(resumed)) == 5 * 16
    assert len(reads) <= 13


def test_a_row_group_larger_than_the_window_is_decoded_once(tmp_path, reads):
    write_set(tmp_path, [500] * 3, row_group=500)
    loader = module(tmp_path, batch_size=10, shuffle_window=100).train_dataloader()
    reads.clear()
    assert sorted(ids(loader)) == list(range(1500))
    assert len(reads) == 3
