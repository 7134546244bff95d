"""weaver's lists of ``name:glob`` entries."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evenfeed.datamodules.events.formats import READERS
from evenfeed.datamodules.events.staging import Staging
from evenfeed.datamodules.storage.paths import PathLike, Paths, existing
from evenfeed.errors import ConfigError, MissingFileError, require_choice, require_count
from evenfeed.samplers.dealing import Placement, process_placement

UNNAMED = "_"
Groups = dict[str, list[str]]

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
_NAMED = re.compile(r"([^:/\\*?\[]+):(?!//)(.*)", re.DOTALL)
# Copies that to_filelist hands out must last until the process ends.
_stagings: list[Staging] = []


def to_filelist(
    args: Any, mode: str = "train", *, rank: int | None = None, world_size: int | None = None
) -> tuple[Groups, list[str]]:
    """Return the files of ``args.data_train``, ``data_val`` or ``data_test``, by group and flat.

    In mode "train", each group is shared out among the ranks of all nodes. ``rank`` and
    ``world_size`` default to those of ``torch.distributed``, or else of the launcher;
    ``world_size=1`` gives every file. ``args.copy_inputs`` returns local copies.
    """
    require_choice("mode", mode, ("train", "val", "test"))
    groups = file_groups(getattr(args, f"data_{mode}") or [])
    if mode == "train":
        groups = _shard(groups, _placement(rank, world_size, getattr(args, "local_rank", None)))
    if copy_inputs := getattr(args, "copy_inputs", False):
        require_local(groups)
        _stagings.append(staging := Staging(copy_inputs))
        copies = staging.copy([path for paths in groups.values() for path in paths])
        groups = {name: [copies[path] for path in paths] for name, paths in groups.items()}
    return groups, [path for paths in groups.values() for path in paths]


def clear_empty_paths(dir: PathLike) -> None:
    """Delete the empty folders that lie directly in ``dir``."""
    for path in existing(dir).iterdir():
        if path.is_dir() and not path.is_symlink() and not any(path.iterdir()):
            path.rmdir()


def listed_files(entries: Paths) -> list[tuple[str, str]]:
    """Return each file with its group, in the order of the entries."""
    several: Iterable[Any] = [entries] if isinstance(entries, str | os.PathLike) else entries
    found: dict[str, tuple[str, str]] = {}
    for entry in several:
        name, pattern = _split(entry)
        for path in _matches(pattern):
            key = path if _URL.match(path) else os.path.realpath(path)
            if key in found:
                also = "" if found[key][1] == path else f", also as {found[key][1]}"
                raise ConfigError(f"{path} is listed twice{also}. Remove or narrow {str(entry)!r}.")
            found[key] = name, path
    return list(found.values())


def file_groups(entries: Paths) -> Groups:
    groups: Groups = {}
    for name, path in listed_files(entries):
        groups.setdefault(name, []).append(path)
    return {name: sorted(paths) for name, paths in groups.items()}


def require_local(groups: Groups) -> None:
    for path in (path for paths in groups.values() for path in paths):
        if _URL.match(path):
            raise ConfigError(f"{path} is a remote file. Mount its storage, or copy it here.")


def _split(entry: Any) -> tuple[str, str]:
    if not isinstance(entry, str | os.PathLike):
        raise ConfigError(f"{entry!r} is not a path, a glob or name:glob. Put the entry in quotes.")
    text = os.fspath(entry)
    named = _NAMED.fullmatch(text)
    if named is None or os.path.exists(text):
        return UNNAMED, text
    return named[1].strip(), named[2].strip()


def _matches(pattern: str) -> list[str]:
    if _URL.match(pattern):
        return [pattern]
    path = os.path.expanduser(pattern)
    if os.path.isdir(path):
        inside = glob.glob(os.path.join(glob.escape(path), "*"))
        matched = [name for name in inside if Path(name).suffix.lower() in READERS]
    else:
        matched = [path] if os.path.exists(path) else glob.glob(path)
    # A link whose target is gone is a missing file, and not one to pass over.
    files = sorted(name for name in matched if not existing(name).is_dir())
    if not files and os.path.isdir(path):
        raise MissingFileError(
            f"The folder {pattern} has no event files directly in it. Name a folder that has or, "
            "if it has train/ and test/, give it as data.root."
        )
    if not files:
        raise MissingFileError(
            f"{pattern} matches no file (looked for {os.path.abspath(path)}). Check the path."
        )
    return files


def _shard(groups: Groups, placement: Placement) -> Groups:
    rank, world_size = placement
    shares, dealt = {}, 0
    for name, paths in groups.items():
        if len(paths) < world_size:
            raise ConfigError(
                f"The group {name!r} has {len(paths)} file(s) for {world_size} ranks. Use fewer "
                "ranks, or ShardedFilesDataModule, which shares out rows."
            )
        # Dealing goes on where the last group stopped, so leftovers fall to different ranks.
        shares[name] = paths[(rank - dealt) % world_size :: world_size]
        dealt += len(paths)
    return shares


def _placement(rank: int | None, world_size: int | None, local_rank: int | None) -> Placement:
    require_count("rank", rank, minimum=0)
    require_count("world_size", world_size)
    if rank is None and world_size == 1:
        return Placement()
    if rank is None or world_size is None:
        found = process_placement()
        found = found if found.world_size > 1 else _launched_placement(local_rank)
        if rank is None and world_size != found.world_size and world_size is not None:
            raise ConfigError(f"world_size={world_size} needs rank= as well.")
        rank, world_size = found.rank if rank is None else rank, found.world_size
    if rank >= world_size:
        raise ConfigError(f"rank={rank} must be below world_size={world_size}.")
    return Placement(rank, world_size)


def _launched_placement(local_rank: int | None) -> Placement:
    def number(*names: str) -> int | None:
        return next((int(os.environ[name]) for name in names if os.environ.get(name)), None)

    size = number("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
    rank = number("RANK", "OMPI_COMM_WORLD_RANK")
    local_rank = number("LOCAL_RANK") if local_rank is None else local_rank
    node, per_node = number("GROUP_RANK", "NODE_RANK"), number("LOCAL_WORLD_SIZE")
    if rank is None and size == number("SLURM_STEP_NUM_TASKS") and (size or 0) > 1:
        rank = number("SLURM_PROCID")
    size = size or (None if node else per_node)
    if rank is None and local_rank is not None and (node == 0 or size == per_node):
        rank = local_rank
    if rank is None and local_rank is not None and node and per_node:
        rank = node * per_node + local_rank
    if size == 1 or not (size or rank or local_rank):
        return Placement()
    if rank is None or size is None:
        raise ConfigError(
            "This process is one of several, but its global rank is unknown. Pass rank= and "
            "world_size=, or set RANK and WORLD_SIZE."
        )
    return Placement(rank, size)
