"""Records from FASTA files and alignments, with labels from headers or from further files."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from evenfeed.datamodules.proteins.reading import Reading, Records, split_name
from evenfeed.datamodules.proteins.table_records import SPLIT_COLUMNS
from evenfeed.datamodules.storage.fasta import header_id, read_fasta
from evenfeed.datamodules.storage.lines import read_lines
from evenfeed.datamodules.storage.readers import Record
from evenfeed.errors import ConfigError, DataError

MAX_STOCKHOLM_CHARACTERS = 1_000_000_000

_KEY = re.compile(r"(?:^|[\s|;])(\w+) ?= ?")
_GAPS = str.maketrans("", "", "-.~_")
# HH-suite keeps predictions and consensus lines among the rows of an a3m.
_ANNOTATION_ROWS = frozenset({"ss_pred", "ss_conf", "ss_dssp", "sa_dssp", "aa_dssp", "aa_pred"})
_PATTERN_GROUPS = ("id", "label", "split", "parent")

Entries = Iterator[tuple[str, str]]


def compile_header_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"data.header_pattern is no regular expression ({error}).") from None
    named = set(compiled.groupindex)
    if not named <= set(_PATTERN_GROUPS) or (not named and compiled.groups != 1):
        raise ConfigError(
            "data.header_pattern needs one group for the label, as in 'score:(\\S+)', or groups "
            f"named {', '.join(_PATTERN_GROUPS)}, as in '(?P<label>\\S+)$'."
        )
    return compiled


class _ById:
    """The records of further FASTA files. A repeated id is matched in order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._entries: defaultdict[str, deque[tuple[str, str]]] = defaultdict(deque)
        self._partly_taken: set[str] = set()
        for path in paths:
            for header, text in read_fasta(path):
                self._entries[header_id(header)].append((header, text))

    def take(self, name: str) -> tuple[str, str]:
        entries = self._entries.get(name)
        if not entries:
            return "", ""
        taken = entries.popleft()
        if entries and entries[0][1] != taken[1]:
            self._partly_taken.add(name)
        return taken

    def check_none_ambiguous(self) -> None:
        for name in sorted(self._partly_taken):
            if self._entries[name]:
                raise DataError(
                    f"{', '.join(map(str, self._paths))}: {name!r} has more entries than it has "
                    "sequences, and they differ. Make the ids unique."
                )


def _attributes(header: str) -> dict[str, str]:
    """Return the KEY=VALUE pairs of a header; a value may hold spaces."""
    if "=" not in header:
        return {}
    _, *parts = _KEY.split(header)
    return {
        key.lower(): value.split("|")[0].strip(" \t;,\"'")
        for key, value in zip(parts[::2], parts[1::2], strict=True)
    }


def _first(attributes: dict[str, str], names: Sequence[str]) -> str:
    return next((attributes[name.lower()] for name in names if name.lower() in attributes), "")


def _records(entries: Entries, reading: Reading) -> Records:
    options, fields = reading.options, reading.label_fields
    pattern = compile_header_pattern(options.header_pattern) if options.header_pattern else None
    labels, masks = _ById(options.label_file), _ById(options.mask_file)
    label_keys = options.names("label_column", fields)
    split_keys = options.names("split_column", SPLIT_COLUMNS)
    for number, (header, sequence) in enumerate(entries, 1):
        name = header_id(header)
        record: Record = {"id": name, "primary": sequence}
        label_header, label = labels.take(name)
        if attributes := _attributes(header) | _attributes(label_header):
            value = _first(attributes, label_keys)
            # A description may follow a number, but a class name may hold spaces.
            label = label or (header_id(value) if reading.label_is_number else value)
            split = split_name(_first(attributes, split_keys), attributes.get("validation", ""))
            record |= {"split": split, "parent": attributes.get("parent")}
        if pattern and (match := pattern.search(header) or pattern.search(label_header)):
            groups = match.groupdict() or {"label": match[1]}
            label = groups.pop("label", None) or label
            record |= {key: value for key, value in groups.items() if value}
        if fields:
            record[fields[0]] = label
        if mask := masks.take(name)[1]:
            record["valid_mask"] = mask
        elif options.mask_file:
            reading.findings.count("are not in data.mask_file and have no mask", name)
        yield f"record {number}", record
    labels.check_none_ambiguous()
    masks.check_none_ambiguous()


def fasta_records(reading: Reading) -> Records:
    return _records(read_fasta(reading.path), reading)


def aligned_fasta_rows(path: Path) -> Entries:
    return (row for row in read_fasta(path) if header_id(row[0]) not in _ANNOTATION_ROWS)


def aligned_fasta_records(reading: Reading) -> Records:
    return _records(_without_gaps(aligned_fasta_rows(reading.path), reading), reading)


def stockholm_records(reading: Reading) -> Records:
    return _records(_without_gaps(stockholm_rows(reading.path), reading), reading)


def _without_gaps(rows: Entries, reading: Reading) -> Entries:
    """Lower case marks insertions, which are residues like any other."""
    reading.is_alignment = True
    for header, row in rows:
        if sequence := row.translate(_GAPS):
            yield header, sequence
        else:
            reading.findings.leave_out("hold only gaps", header_id(header))


def stockholm_rows(path: Path) -> Entries:
    """Yield the rows of each alignment in turn, with its ID as FAMILY= in the header."""
    rows: defaultdict[str, list[str]] = defaultdict(list)
    family, size = "", 0
    for number, line in enumerate(read_lines(path), 1):
        words = line.split()
        if words == ["//"]:
            yield from ((name + family, "".join(parts)) for name, parts in rows.items())
            rows, family, size = defaultdict(list), "", 0
        elif words[:2] == ["#=GF", "ID"]:
            family = f" FAMILY={' '.join(words[2:])}"
        elif words and not words[0].startswith("#"):
            size += len(line)
            if len(words) != 2:
                raise DataError(f"{path}, line {number} is not a name and a row. Correct it.")
            if size > MAX_STOCKHOLM_CHARACTERS:
                raise DataError(
                    f"{path}: an alignment is past the limit of {MAX_STOCKHOLM_CHARACTERS:,} "
                    "characters. Convert it to a3m or FASTA, which are read row by row."
                )
            rows[words[0]].append(words[1])
    if rows:
        raise DataError(f"{path} does not end in //, so it may be cut short. Fetch it again.")
