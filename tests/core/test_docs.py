"""The manual's examples run, and its links and commands lead somewhere."""

import re
import shlex

import hydra
import pytest

from tests.commands import QUICK, ROOT, evenfeed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def documented_commands():
    for page in PAGES:
        text = "\n".join(blocks(page, "(?:sh|bash|console|shell)")).replace("\\\n", " ")
        for arguments in re.findall(r"^(?:\$ )?(?:python train\.py|evenfeed) (.*)", text, re.M):
            if "--config-dir" not in arguments:
                yield shlex.split(arguments, comments=True)


@pytest.mark.parametrize("words", documented_commands(), ids=" ".join)
def test_commands_use_keys_that_exist(words):
    options = dict(word.lstrip("+").split("=", 1) for word in words if "=" in word)
    choices = [
        f"{key}={options[key].split(',')[0]}"
        for key in ("task", "model", "trainer", "logger", "sweep")
        if key in options
    ]
    with hydra.initialize_config_module("evenfeed.configs", version_base="1.3"):
        config = hydra.compose("train", choices)
    for key in options:
        section, _, name = key.partition(".")
        if section in ("data", "model") and name and "task" in options:
            assert name in hydra.utils.get_class(config[section]._target_).__dataclass_fields__
        else:
            assert section in {*config, "task", "sweep", "hydra"}


def test_a_task_can_be_added_from_outside_in_under_30_lines(tmp_path, monkeypatch):
    page = ROOT / "docs/adding-a-task.md"
    (code,), (config,), (table,) = blocks(page, "py"), blocks(page, "yaml"), blocks(page, "csv")
    assert len((code + config).splitlines()) < 30
    (tmp_path / "solubility.py").write_text(code)
    (tmp_path / "conf/task").mkdir(parents=True)
    (tmp_path / "conf/task/solubility.yaml").write_text(config)
    (tmp_path / "proteins.csv").write_text(table)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("evenfeed.datamodules.registry._specs", {})
    files = ("data.train=proteins.csv", "data.val=proteins.csv")
    metrics = evenfeed(tmp_path / "run", "--config-dir=conf", "task=solubility", *files, *QUICK)
    assert "val/accuracy" in metrics
