"""How one file is to be read, and what was found while reading it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evenfeed.datamodules.storage.readers import Record

#: Records with their places in the file. Each has ``primary``, and ``id`` if the file gives one.
Records = Iterator[tuple[str, Record]]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to find records in a user's files. Part of the cache key."""

    sequence_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    split_column: str | None = None
    mutation_column: str | None = None
    header_pattern: str | None = None
    label_file: tuple[Path, ...] = ()
    mask_file: tuple[Path, ...] = ()
    #: The sequence itself.
    wild_type: str | None = None
    first_position: int = 1
    stops: str = "truncate"
    #: Options that were meant for other files, and give way where they do not fit.
    optional: tuple[str, ...] = ()

    def names(self, option: str, usual: Sequence[str]) -> Sequence[str]:
        """Return the column names to look for, the most wanted first."""
        chosen = getattr(self, option)
        if chosen is None:
            return usual
        return (chosen, *usual) if option in self.optional else (chosen,)

    def insists_on(self, option: str) -> bool:
        return getattr(self, option) is not None and option not in self.optional


@dataclass
class Findings:
    """What a user should know of one file."""

    remarks: list[str] = field(default_factory=list)
    #: Reasons for which records were left out.
    losses: list[str] = field(default_factory=list)
    _counts: dict[str, tuple[int, str]] = field(default_factory=dict)

    def count(self, what: str, example: str) -> None:
        """Count a record of which ``what`` can be said, as in "hold a stop"."""
        count, first = self._counts.get(what, (0, example))
        self._counts[what] = count + 1, first

    def leave_out(self, why: str, example: str) -> None:
        what = f"were left out as they {why}"
        if what not in self._counts:
            self.losses.append(what)
        self.count(what, example)

    def sentence(self, what: str) -> str:
        count, first = self._counts[what]
        return f"{count:,} record(s) {what}, such as {first[:60]!r}."

    def sentences(self) -> list[str]:
        return [*map(self.sentence, self._counts), *self.remarks]


@dataclass(kw_only=True)
class Reading:
    path: Path
    options: ReadOptions
    #: The names under which the file may hold the label; none where no label is wanted.
    label_fields: Sequence[str]
    label_is_number: bool = False
    findings: Findings = field(default_factory=Findings)
    #: Alignments may repeat ids.
    is_alignment: bool = False


def split_name(split: str, validation: str) -> str:
    """FLIP marks validation records as train, with a flag beside it."""
    is_flagged = validation.lower() in ("true", "1", "1.0", "yes")
    return "valid" if is_flagged and split.lower() == "train" else split
