"""Lines and JSON values of users' text files, within limits."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evenfeed.datamodules.storage.paths import open_text
from evenfeed.errors import DataError

MAX_LINE_CHARACTERS = 20_000_000
MAX_JSON_DEPTH = 100

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def read_lines(path: Path) -> Iterator[str]:
    """Yield lines with their ends, never holding more than the limit of one."""
    with open_text(path) as stream:
        lines = iter(partial(stream.readline, MAX_LINE_CHARACTERS), "")
        for number, line in enumerate(lines, 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{path}, line {number} is past the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. Check the file's format."
                )
            yield line


def parse_json(text: str, place: str) -> Any:
    """Return a JSON value; ``place`` names the file, and perhaps the line, in errors."""
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH and _depth(text) > MAX_JSON_DEPTH:
        raise DataError(
            f"{place} nests lists and objects past the limit of {MAX_JSON_DEPTH} levels. "
            "Write flat records."
        )
    try:
        return json.loads(text)
    except ValueError as error:
        raise DataError(f"{place} is not valid JSON ({error}). Correct it.") from None


def _depth(text: str) -> int:
    codes = np.frombuffer(_JSON_STRING.sub("", text).encode(), np.uint8)
    opens = (codes == ord("[")) | (codes == ord("{"))
    closes = (codes == ord("]")) | (codes == ord("}"))
    return int(np.where(opens[opens | closes], 1, -1).cumsum().max(initial=0))
