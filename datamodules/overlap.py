"""A finding of the leak audit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

MAX_EXAMPLES = 10


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """``count`` of the ``total`` records of ``split`` have a counterpart in ``other``.

    Repeats within one split have ``other == split``.
    """

    #: What is shared, in the plural: "equal sequences", "causal genes".
    kind: str
    split: str
    other: str
    count: int
    total: int
    #: Whether the same record stands on both sides, which ``fit`` warns about.
    exact: bool
    #: Pairs of ids, from ``split`` and from ``other``.
    examples: list[tuple[str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        where = "repeated" if self.other == self.split else f"also in {self.other}"
        return f"{self.kind}: {self.count:,} of {self.total:,} in {self.split} {where}"


def shared_keys(
    kind: str, splits: Mapping[str, Sequence[tuple[str, Sequence[Hashable]]]], *, exact: bool
) -> list[Overlap]:
    """Compare each split with the earlier ones; a record is its id and its keys."""
    found = []
    for (other, earlier), (split, later) in combinations(splits.items(), 2):
        owners = {key: name for name, keys in earlier for key in keys}
        matches = ((name, [owners[key] for key in keys if key in owners]) for name, keys in later)
        pairs = [(name, counterparts[0]) for name, counterparts in matches if counterparts]
        found.append(
            Overlap(
                kind=kind,
                split=split,
                other=other,
                count=len(pairs),
                total=len(later),
                exact=exact,
                examples=pairs[:MAX_EXAMPLES],
            )
        )
    return found
