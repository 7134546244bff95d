"""Numbers as people type them."""

import re

#: What programs and people write for "no value", in lower case.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?", "."})

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '])\d{3}(\1\d{3})*(,\d*)?"),
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2019", "--  '")


def _with_mark(text: str, mark: str) -> float | None:
    other = "," if mark == "." else "."
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(f"[{other} ']", "", text)
    if other in text or not _PLAIN.fullmatch(text := text.replace(mark, ".")):
        return None
    return float(text)


def reads_either_way(text: str) -> bool:
    """Tell whether the mark could stand for decimals or for thousands, as in 1,234."""
    return bool(_EITHER_WAY.fullmatch(text if text.isascii() else text.translate(_TYPOGRAPHY)))


def decimal_mark(text: str) -> str | None:
    """Return "." or "," if the text is a number with only one of them as its decimal mark."""
    text = text.translate(_TYPOGRAPHY)
    marks = [mark for mark in ".," if _with_mark(text, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def parse_number(text: str, mark: str = ".") -> float:
    """Read 0.5, 0,5, 5e-1 or 1,234.5; ``mark`` settles 1,234. Raises ``ValueError``."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    plain = text.strip().translate(_TYPOGRAPHY)
    for candidate in (mark, "," if mark == "." else "."):
        if (value := _with_mark(plain, candidate)) is not None:
            return value
    raise ValueError(f"{text[:40]!r} is not a number")
