"""From arguments to a run, and from errors to short messages."""

import os
import re
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig

from evenfeed.cli import sweeps
from evenfeed.errors import EvenfeedError, suggestion

_OPEN_SECTIONS = re.compile(r"(data|model|trainer|logger)\.[\w.]+=")
# A value, or one of a list's or a sweep's, with a tilde or a letter outside ASCII.
_NEEDS_QUOTES = re.compile(r"(?=\S)[^,\[\]]*[~\x80-\U0010ffff][^,\[\]]*")
_TOP_LEVEL_KEYS = (
    *("task", "model", "trainer", "logger", "sweep", "stage", "seed", "ckpt", "weights"),
    *("checkpoint_minutes", "output_dir", "data.root", "data.train", "data.batch_size"),
)


def main() -> float | None:
    """Carry out ``sys.argv``. Return the validation objective of a single ``fit``."""
    sys.argv[1:] = map(_for_hydra, sys.argv[1:])
    objectives: list[float | None] = [None]

    @hydra.main(config_path="pkg://evenfeed.configs", config_name="train", version_base="1.3")
    def job(config: DictConfig) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return sweeps.trial(lambda: _run(config))
        try:
            objectives.append(_run(config))
        except EvenfeedError as error:
            sys.exit(f"Error: {error}")
        return objectives[-1]

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints errors itself, at length
    try:
        job()
    except HydraException as error:
        sys.exit(f"Error: {_explained(error)}")
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        sys.exit(f"Error: cannot use {error.filename} ({error.strerror}). Give another path.")
    except ValueError as error:
        if "No trials are completed" not in str(error):  # Optuna's words
            raise
        sys.exit("Error: every trial failed, or none had a validation result.")
    return objectives[-1]


def script() -> None:
    """The installed command, whose return value would become its exit status."""
    main()


def _for_hydra(word: str) -> str:
    """Spell an argument as Hydra's grammar needs it."""
    key, equals, value = word.partition("=")
    if not equals or key.startswith("-"):
        return word
    if value == "null" and key in ("logger", "model", "sweep"):
        return f"~{key}"
    if not set(value) & set("'\""):
        value = _NEEDS_QUOTES.sub(lambda part: f"'{part[0]}'", value)
    if key in ("output_dir", "hydra.sweep.dir"):
        value = re.sub(r"^(['\"])~(?=/)", lambda start: f"{start[1]}{Path.home()}", value)
    # These sections take any argument of their class, so none should need a "+".
    return f"{'++' if _OPEN_SECTIONS.match(word) else ''}{key}={value}"


def _run(config: DictConfig) -> float | None:
    from evenfeed.cli.run import run
    from evenfeed.cli.settings import Settings

    return run(Settings.of(config))


def _explained(error: HydraException) -> str:
    first_line = str(error).strip().splitlines()[0]
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/"):
            return f"Hydra has no plugin {name!r}. Install evenfeed with the extra `sweep`."
        return f"Unknown {group} {name!r}. {suggestion(name, error.options)}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument {error.override.removeprefix('++')!r}. Write KEY=VALUE, "
            "and quote a value that has brackets, commas or equals signs: \"KEY='VALUE'\"."
        )
    if unknown := re.match(r"Could not override '([^']+)'", first_line):
        return f"Unknown key {unknown[1]}. {suggestion(unknown[1], _TOP_LEVEL_KEYS)}"
    if ambiguous := re.match(r"Ambiguous value for argument '\+*(.+?)=(.*)'", first_line):
        key, values = ambiguous.groups()
        return f"{key} has several values. Write '{key}=[{values}]' for a list, or add -m to sweep."
    return first_line
