"""weaver's three functions, and staging."""

import fractions
import io
import os
import pickle
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

from evenfeed.datamodules import CPU_Unpickler, clear_empty_paths, to_filelist
from evenfeed.datamodules.events.staging import Staging
from evenfeed.errors import ConfigError, DataError, MissingFileError
from tests.events.files import events, ids, module, write, write_set


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "data/a_folder.root").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "data")
    for name in ("a1", "a2", "a10", "a3", "a4", "b1", "b2", "b3", "b4", "b5", "c:1"):
        Path(f"{name}.root").write_text(name)
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "NODE_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "data"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def arguments(*entries, **more):
    lists = {f"data_{mode}": list(entries) for mode in ("train", "val", "test")}
    return Namespace(**{**lists, "local_rank": None, "copy_inputs": False, **more})


@pytest.mark.parametrize("mode", ["train", "val"])
def test_groups_are_those_of_weaver(folder, mode):
    from weaver.train import to_filelist as peer

    args = arguments("x:a[2-4].root", "b*.root", "x:a1*.root")
    groups, flat = to_filelist(args, mode)
    assert groups["x"] == ["a1.root", "a10.root", "a2.root", "a3.root", "a4.root"]
    assert (groups, flat) == peer(args, mode)


def test_colons_urls_and_folders(folder):
    url = "root://example.invalid//a.root"
    groups, _ = to_filelist(arguments("x:c:*.root", url, f"y:{url}2", "a_*.root/../a1.root"))
    assert groups == {"x": ["c:1.root"], "_": ["a_folder.root/../a1.root", url], "y": [url + "2"]}
    assert to_filelist(arguments("c:1.root"))[1] == ["c:1.root"]
    assert "a_folder.root" not in to_filelist(arguments("a*"))[1]


def test_faulty_lists_are_refused_by_name(folder):
    Path("link.root").symlink_to("a1.root")
    for entries in (["a?.root"] * 2, ["a1.root", "x:./a1.root"], ["a1.root", "link.root"]):
        with pytest.raises(ConfigError, match="listed twice"):
            to_filelist(arguments(*entries), rank=0, world_size=2)
    with pytest.raises(MissingFileError, match=r"z\*\.root matches no file"):
        to_filelist(arguments("a*", "x:z*.root"))
    Path("b6.root").symlink_to("gone.root")
    with pytest.raises(MissingFileError, match=r"b6\.root"):
        to_filelist(arguments("b*"))
    with pytest.raises(ConfigError, match=r"'x' has 1 file.* 2 ranks"):
        to_filelist(arguments("x:a1.root"), rank=0, world_size=2)
    with pytest.raises(ConfigError, match="Unknown mode"):
        to_filelist(arguments("a*"), "predict")


@pytest.mark.parametrize(
    "launcher",
    [
        lambda rank: {"RANK": rank, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2},
        lambda rank: {"NODE_RANK": rank // 2, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2},
        lambda rank: {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 4},
        lambda rank: {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 4},
    ],
)
def test_two_nodes_get_different_training_files(folder, monkeypatch, launcher):
    shares = []
    for rank in range(4):
        args = arguments("a:a*.root", "b:b*.root", local_rank=rank % 2)
        for name, value in launcher(rank).items():
            monkeypatch.setenv(name, str(value))
        shares.append(to_filelist(args)[1])
        assert shares[-1] == to_filelist(args, rank=rank, world_size=4)[1]
        everything = to_filelist(args, "val")[1]
        assert to_filelist(args, world_size=1)[1] == to_filelist(args, "test")[1] == everything
    assert sorted(path for share in shares for path in share) == everything
    assert sorted(map(len, shares)) == [2, 2, 3, 3]


def test_an_unknown_global_rank_is_not_guessed(folder, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("NODE_RANK", "1")
    with pytest.raises(ConfigError, match="global rank is unknown"):
        to_filelist(arguments("a*", local_rank=0))


def test_only_empty_immediate_folders_are_cleared(tmp_path):
    for name in ("empty", "outer/inner"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path / "outer/inner")
    clear_empty_paths(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "inner", "link", "outer"]


@pytest.mark.parametrize("trusted", [False, True])
def test_gpu_tensors_are_unpickled_on_the_cpu(monkeypatch, trusted):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
        data = pickle.dumps({"w": torch.nn.Parameter(torch.ones(2)), "n": np.arange(2), "s": {1}})
    assert b"cuda:7" in data
    found = CPU_Unpickler(io.BytesIO(data), trusted=trusted).load()
    assert (found["w"].device.type, found["w"].tolist(), found["n"].tolist()) == (
        "cpu",
        [1, 1],
        [0, 1],
    )


def test_other_objects_need_trust_even_inside_a_tensor():
    data = pickle.dumps(fractions.Fraction(1, 3))
    with pytest.raises(pickle.UnpicklingError, match="trusted=True"):
        CPU_Unpickler(io.BytesIO(data)).load()
    assert CPU_Unpickler(io.BytesIO(data), trusted=True).load() == fractions.Fraction(1, 3)

    class Wrapped:
        def __reduce__(self):
            inner = io.BytesIO()
            torch.save(fractions.Fraction(1, 3), inner, _use_new_zipfile_serialization=False)
            return torch.storage._load_from_bytes, (inner.getvalue(),)

    with pytest.raises(pickle.UnpicklingError):
        CPU_Unpickler(io.BytesIO(pickle.dumps(Wrapped()))).load()


def test_copies_stay_inside_the_folder_and_are_reused_until_stale(folder, tmp_path):
    args = arguments("../data/../data/a1.root", copy_inputs=tmp_path / "kept")
    (copy,) = map(Path, to_filelist(args)[1])
    assert copy.resolve().is_relative_to(tmp_path / "kept")
    assert copy.stat().st_mtime_ns == os.stat("a1.root").st_mtime_ns
    before = copy.stat().st_ctime_ns
    assert to_filelist(args)[1] == [str(copy)]
    assert copy.stat().st_ctime_ns == before
    Path("a1.root").write_text("changed")
    assert Path(to_filelist(args)[1][0]).read_text() == "changed"
    assert len(list((tmp_path / "kept").rglob("*.root"))) == 1


def test_the_last_user_removes_temporary_copies(folder, temporary):
    first, second = Staging(True), Staging(True)
    assert first.copy(["a1.root"]) == second.copy(["a1.root"])
    (first.folder / "killed.lease").touch()
    first.release()
    assert len(list(temporary.rglob("a1.root"))) == 1
    second.release()
    assert {path.name for path in temporary.rglob("*") if path.is_file()} <= {"lock"}


def test_a_staging_folder_that_is_a_link_is_refused(folder, temporary):
    Staging(True).folder.symlink_to(folder)
    with pytest.raises(DataError, match="Could not copy"):
        Staging(True).copy(["a1.root"])


def test_batches_come_from_the_copies(tmp_path, temporary):
    data = module(write_set(tmp_path / "remote", [9, 9]), copy_inputs=True)
    data.setup("fit")
    write(tmp_path / "remote/a_000.parquet", events(100, 9))
    assert sorted(ids(data.train_dataloader())) == list(range(18))
    data.teardown("fit")
    assert not list(temporary.rglob("*.parquet"))
