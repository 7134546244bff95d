"""The checks that a loader's saved state must pass before training goes on from it."""

from typing import Any

from evenfeed.errors import ResumeError
from evenfeed.samplers.plan import GLOBAL_BATCH, RANKS

VERSION = 1


def refusal(cause: str, remedy: str) -> ResumeError:
    return ResumeError(
        f"This checkpoint cannot be resumed exactly: {cause}. {remedy}, or set "
        "data.resume=next_epoch to go on from the start of the next epoch. To start afresh from "
        "its weights, pass it as weights= instead of ckpt=."
    )


def check_version(state: dict[str, Any]) -> None:
    if state.get("version") != VERSION:
        raise ResumeError(
            f"The checkpoint's loader state has version {state.get('version')!r}, but this "
            f"release of evenfeed reads version {VERSION}. Upgrade evenfeed."
        )


def check_run(state: dict[str, Any], seed: int, data_fingerprint: str) -> None:
    """Check what must hold for the whole run."""
    if state["seed"] != seed:
        raise refusal(f"it has seed={state['seed']}, not {seed}", f"Set seed={state['seed']}")
    if state["data_fingerprint"] != data_fingerprint:
        raise refusal(
            "the training data differs from what it was trained on",
            "Use the same files and data options",
        )


def check_epoch(
    state: dict[str, Any], settings: dict[str, int | None], plan_digest: str, world_size: int
) -> None:
    """Check what must hold within an epoch."""
    saved = state["settings"]
    if saved != settings:
        raise refusal(
            f"it was saved mid-epoch with {_spelled(saved)}, and this run has {_spelled(settings)}",
            _restoring(state, world_size),
        )
    if state["plan_digest"] != plan_digest:
        raise refusal(
            "this epoch's order of records has changed",
            "Use the data options and the versions of evenfeed and numpy that wrote it",
        )


def _spelled(settings: dict[str, int | None]) -> str:
    return " and ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def _restoring(state: dict[str, Any], world_size: int) -> str:
    saved = dict(state["settings"])
    total = saved.pop(GLOBAL_BATCH, None)
    must_return = saved.pop(RANKS, world_size) != world_size or (total or 0) % world_size
    ranks = state["world_size"] if must_return else world_size
    if total:
        saved["batch_size"] = total // ranks
    values = " ".join(f"data.{key}={'null' if old is None else old}" for key, old in saved.items())
    return f"Set {values} on {ranks} rank(s)"
