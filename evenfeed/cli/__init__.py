"""The command line. Nothing heavy is imported until a run really starts."""

from evenfeed.cli.entry import main

__all__ = ["main"]
