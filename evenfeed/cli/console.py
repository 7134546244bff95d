"""What a run shows in the terminal."""

import logging
import warnings
from collections.abc import Iterable, Sequence

from pytorch_lightning.utilities import rank_zero_only
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Advice that does not apply to these loaders and tasks, or that users cannot act on.
_IRRELEVANT_WARNINGS = (
    r".*Total length of `list` across ranks is zero",
    r".*is smaller than the logging interval",
    r".*`isinstance\(treespec, LeafSpec\)` is deprecated",
    r".*module\(s\) in eval mode at the start of training",
    r".*Using padding='same' with even kernel lengths",
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else "")


def take_over_logging() -> None:
    logger = logging.getLogger("evenfeed")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _IRRELEVANT_WARNINGS:
        warnings.filterwarnings("ignore", message)


@rank_zero_only
def say(message: str, *, style: str = "") -> None:
    Console().print(Text(message, style), soft_wrap=True)


@rank_zero_only
def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(header_style="bold")
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(
            *(Text(f"{cell:.4f}" if isinstance(cell, float) else str(cell)) for cell in row)
        )
    say(title, style="bold")
    Console().print(table)
