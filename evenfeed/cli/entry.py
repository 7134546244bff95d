"""From arguments to a run, and from errors to short messages."""

import re
import sys

import hydra
from omegaconf import DictConfig

from evenfeed.errors import EvenfeedError

_OPEN_SECTIONS = re.compile(r"(data|model|trainer|logger)\.[\w.]+=")


def main() -> None:
    # These sections take any argument of their class, so none should need Hydra's "+".
    sys.argv[1:] = [f"++{word}" if _OPEN_SECTIONS.match(word) else word for word in sys.argv[1:]]
    _job()


@hydra.main(config_path="pkg://evenfeed.configs", config_name="train", version_base="1.3")
def _job(config: DictConfig) -> float | None:
    from evenfeed.cli.run import run
    from evenfeed.cli.settings import Settings

    try:
        return run(Settings.of(config))
    except EvenfeedError as error:
        sys.exit(f"Error: {error}")
