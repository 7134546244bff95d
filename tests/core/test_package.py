"""The wheel, built from the tracked files and used outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.commands import QUICK, ROOT

FOLDERS = ("configs", "datamodules", "samplers", "tasks")


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=500,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_files(folder):
    paths = (ROOT / folder).rglob("*")
    return {p.relative_to(ROOT) for p in paths if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    for folder in (*FOLDERS, "evenfeed"):
        shutil.copytree(ROOT / folder, tree / folder, True, shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    python("-m", "build", "--wheel", "--no-isolation", tree)
    return next(tree.glob("dist/*.whl"))


def test_the_wheel_holds_the_whole_tree_under_one_name(wheel):
    expected = {f"evenfeed/{path}" for folder in FOLDERS for path in source_files(folder)}
    expected |= {str(path) for path in source_files("evenfeed")}
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == expected


def test_the_command_runs_beside_a_users_own_tasks_and_configs(wheel, tmp_path, monkeypatch):
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    (tmp_path / "tasks.py").write_text("raise SystemExit('the user has their own tasks.py')")
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/train.yaml").write_text("stage: not ours")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{site}")
    python(site / "bin/evenfeed", "task=secondary_structure", *QUICK, cwd=tmp_path)
    assert str(site) in next(tmp_path.glob("outputs/*/data.json")).read_text()


@pytest.mark.parametrize(
    ("name", "foreign"),
    [
        ("SecondaryStructureDataModule", "torch_geometric uproot awkward soundfile hydra"),
        ("JetTaggingDataModule", "torch_geometric lmdb Bio soundfile hydra"),
    ],
)
def test_a_family_does_not_import_the_libraries_of_others(name, foreign):
    code = f"import sys; from evenfeed.datamodules import {name}; print(*sys.modules)"
    assert not set(foreign.split()) & set(python("-c", code, cwd=ROOT).split())
