"""Counts and names what was dropped or changed while reading."""

from collections import defaultdict

from evenfeed.errors import DataError

_NAMED = 3


class Dropped:
    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        #: For each kind, all of its cases.
        self.cases: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, case: str, *, where: str = "", is_harmless: bool = False) -> None:
        """``kind`` is a sentence that follows a count."""
        if self._strict and not is_harmless:
            raise DataError(
                f"{where}: {case}. Correct it, or set data.strict=false to go on with the "
                f"notice that {kind}."
            )
        self.cases[kind].append(case)

    @property
    def notes(self) -> list[str]:
        return [
            f"{len(cases):,} {kind}: {'; '.join(case[:160] for case in cases[:_NAMED])}"
            + ("; ..." if len(cases) > _NAMED else ".")
            for kind, cases in self.cases.items()
        ]
