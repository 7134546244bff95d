"""FASTA files, streamed."""

import re
from collections.abc import Iterator
from pathlib import Path

from evenfeed.datamodules.storage.lines import MAX_LINE_CHARACTERS, read_lines
from evenfeed.errors import DataError

FASTA_SUFFIXES = (
    *(".fasta", ".fa", ".fas", ".fsa", ".fst", ".mfa", ".mpfa"),
    *(".faa", ".pep", ".pro", ".aa", ".fna", ".ffn", ".frn"),
)
_COMMENT_STARTS = ";#!"
# Joined files keep their byte-order marks, and MMseqs2 ends each alignment with a zero byte.
_PADDING = " \t\r\n\ufeff\0\x1a"
_LIKE_A_SEQUENCE = re.compile(r"[A-Za-z]{20,}\*?")


def read_fasta(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each record's header and its text, without spaces and comment lines."""
    header, parts, size = None, list[str](), 0
    for number, raw in enumerate(read_lines(path), 1):
        line = raw.strip(_PADDING)
        if not line or line[0] in _COMMENT_STARTS:
            continue
        if line[0] == ">":
            if header is not None:
                yield header, "".join(parts)
            header, parts, size = line[1:].strip(), [], 0
        elif header is not None:
            parts += line.split()
            size += len(line)
            if size > MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{path}, record {header[:40]!r} is past the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. Check that it is one protein."
                )
        elif _LIKE_A_SEQUENCE.fullmatch(line):
            raise DataError(
                f"{path}, line {number}: a sequence stands before the first header. Put a line "
                "such as >name above it."
            )
    if header is not None:
        yield header, "".join(parts)


def header_id(header: str) -> str:
    return header.split(None, 1)[0] if header else ""
