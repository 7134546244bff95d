"""The ``weights`` section: each row's chance of being drawn, from 0 to 1."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.events.expressions import Expression
from evenfeed.datamodules.events.yaml_nodes import Node
from evenfeed.errors import DataError

if TYPE_CHECKING:
    from evenfeed.datamodules.events.rows import Rows

Table = NDArray[np.float64]

_KEYS = (
    *("use_precomputed_weights", "weight_branches", "reweight_method", "reweight_basewgt"),
    *("reweight_vars", "reweight_classes", "class_weights", "reweight_threshold"),
    *("reweight_discard_under_overflow", "reweight_hists"),
)
# weaver's constants: the chance of the scarcest class, and the bins too thin to set the level.
_TOP_CHANCE = 0.9
_THIN_BIN = 0.01
_MAX_SAMPLED_WEIGHTS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Weights:
    """A weight is the product of ``factors`` and, with ``classes``, an entry of a table.

    The table has a value for each class and bin.
    """

    factors: tuple[Expression, ...]
    classes: tuple[str, ...] = ()
    bins: tuple[tuple[str, tuple[float, ...]], ...] = ()
    class_weights: tuple[float, ...] = ()
    method: str = "flat"
    threshold: float = 10
    discards_outside: bool = True
    given_table: list[Any] | None = None

    @classmethod
    def parse(cls, node: Node) -> "Weights":
        node.only(_KEYS)
        if node["use_precomputed_weights"].flag(False):
            if not node["weight_branches"].entries():
                raise node["weight_branches"].wrong("a list of columns")
            return cls(factors=tuple(x.expression() for x in node["weight_branches"].entries()))
        classes = tuple(entry.text() for entry in node["reweight_classes"].entries())
        if not classes:
            raise node["reweight_classes"].wrong("a list of 0/1 columns")
        bins = tuple((name, _edges(edges)) for name, edges in node["reweight_vars"].items().items())
        if not 1 <= len(bins) <= 2:
            raise node["reweight_vars"].wrong("one or two entries of `name: [bin edges]`")
        shares = tuple(entry.number() for entry in node["class_weights"].entries())
        if shares and (len(shares) != len(classes) or not min(shares) > 0):
            raise node["class_weights"].wrong(f"{len(classes)} positive numbers, one a class")
        if not 0 <= node["reweight_threshold"].number(10) <= 100:
            raise node["reweight_threshold"].wrong("a percentile from 0 to 100")
        base, given = node["reweight_basewgt"], node["reweight_hists"]
        shape = [len(edges) - 1 for _, edges in bins]
        return cls(
            factors=(base.expression(),) if base else (),
            classes=classes,
            bins=bins,
            class_weights=shares or (1.0,) * len(classes),
            method=node["reweight_method"].choice("flat", "ref"),
            threshold=node["reweight_threshold"].number(10),
            discards_outside=node["reweight_discard_under_overflow"].flag(True),
            given_table=[_numbers(given[name], shape) for name in classes] if given else None,
        )

    @property
    def names(self) -> list[str]:
        factors = [name for factor in self.factors for name in factor.names]
        return [*factors, *self.classes, *(name for name, _ in self.bins)]

    def of(self, rows: "Rows", table: Table | None) -> Table:
        """Return the rows' weights, which may lie outside 0 to 1."""
        weights = np.ones(len(rows))
        for factor in self.factors:
            weights *= rows.scalars(factor)
        if table is not None:
            cells = self._cells(rows)
            weights *= np.where(cells < 0, 0, table.reshape(-1)[cells])
        return np.nan_to_num(weights)

    def table(self, scan: Callable[[], Iterable["Rows"]], num_rows: int) -> Table | None:
        """Return the factors that give all classes one shape and their share of the draws."""
        if not self.classes or self.given_table:
            return np.array(self.given_table) if self.given_table else None
        shape = (len(self.classes), *(len(edges) - 1 for _, edges in self.bins))
        counts = np.zeros(shape)
        for rows in scan():
            cells = self._cells(rows)
            base = self.of(rows, None)[cells >= 0]
            counts += np.bincount(cells[cells >= 0], base, counts.size).reshape(shape)
        table = np.stack([self._shaped(counts, number) for number in range(len(counts))])
        drawn = (counts * table).reshape(len(counts), -1).sum(1) / self.class_weights
        table *= (_TOP_CHANCE * drawn.min() / drawn).reshape(-1, *[1] * len(self.bins))
        if self.factors:
            step = -(-num_rows // _MAX_SAMPLED_WEIGHTS)
            sample = np.concatenate([self.of(rows, table)[::step].copy() for rows in scan()])
            table /= np.percentile(sample, 100 - self.threshold) or sample.max()
        return table

    def _shaped(self, counts: Table, number: int) -> Table:
        own = counts[number]
        target = counts[0] if self.method == "ref" else np.ones_like(own)
        usable = (own > 0) & (target > 0)
        if not usable.any():
            raise DataError(
                f"weights: no training row of {self.classes[number]} lies in a bin that can be "
                "used. Check reweight_classes, reweight_vars and the selection."
            )
        ratios = np.divide(target, own, out=np.zeros_like(own), where=usable)
        if self.method == "ref":
            scale = 1 / np.percentile(ratios[usable], 100 - self.threshold)
        else:
            solid = own[own > _THIN_BIN * np.median(own[usable])]
            scale = np.percentile(solid, self.threshold)
        return np.minimum(ratios * scale, 1)

    def _cells(self, rows: "Rows") -> NDArray[np.int64]:
        """Return each row's place in the flattened table, or -1."""
        cells = np.full(len(rows), -1)
        for number, name in enumerate(self.classes):
            cells[rows.scalars(name) == 1] = number
        counted = cells >= 0
        for name, edges in self.bins:
            values = rows.scalars(name)
            if self.discards_outside:
                counted &= (values >= edges[0]) & (values <= edges[-1])
            cells = cells * (len(edges) - 1) + np.digitize(values, edges[1:-1])
        return np.where(counted, cells, -1)


def _edges(node: Node) -> tuple[float, ...]:
    edges = tuple(entry.number() for entry in node.entries())
    if len(edges) < 2 or not np.all(np.diff(edges) > 0):
        raise node.wrong("a list of rising bin edges")
    return edges


def _numbers(node: Node, shape: list[int]) -> Any:
    if not shape:
        return node.number()
    if len(node.entries()) != shape[0]:
        raise node.wrong(f"a list of {shape[0]}, one for each bin")
    return [_numbers(entry, shape[1:]) for entry in node.entries()]
