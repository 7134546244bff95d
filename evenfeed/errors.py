"""Errors that users can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable

__all__ = ["ConfigError", "DataError", "EvenfeedError", "MissingFileError", "ResumeError"]


class EvenfeedError(Exception):
    """Base of every error that names its cause and the way out."""


class ConfigError(EvenfeedError, ValueError):
    """An option has a value that cannot work."""


class DataError(EvenfeedError, ValueError):
    """A file or one of its records cannot be used."""


class MissingFileError(DataError, FileNotFoundError):
    """A path does not exist."""


class ResumeError(EvenfeedError, RuntimeError):
    """A checkpoint cannot be continued exactly."""


def suggestion(name: object, choices: Iterable[object]) -> str:
    """Return a sentence that offers the nearest choice and lists them all."""
    known = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(known)}."


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    known = list(choices)
    if value not in known:
        raise ConfigError(f"Unknown {option} {value!r}. {suggestion(value, known)}")


def require_count(option: str, value: object, *, minimum: int = 1) -> None:
    """Refuse anything but None or a whole number of at least ``minimum``."""
    if value is None:
        return
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise ConfigError(f"{option}={value!r} must be a whole number of at least {minimum}.")
