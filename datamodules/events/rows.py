"""Decoded rows of one file, whose new variables are computed when they are first asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.datamodules.events import columns
from evenfeed.datamodules.events.columns import Column
from evenfeed.datamodules.events.config import SIMPLE_LABEL, DataConfig
from evenfeed.datamodules.events.expressions import Expression
from evenfeed.errors import DataError, EvenfeedError
from evenfeed.samplers.plan import Indices


@dataclass(eq=False, kw_only=True)
class Rows:
    path: str
    config: DataConfig
    stored: dict[str, Column]
    constants: dict[str, Any]
    #: Each row's number in the file, from 0.
    numbers: Indices
    _made: dict[str, Column] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> Column:
        if name in self.stored:
            return self.stored[name]
        if name not in self._made:
            if name in self.config.variables:
                with self.blaming(f"{name} = {self.config.variables[name].text}"):
                    self._made[name] = self._evaluate(self.config.variables[name])
            else:
                self._made[name] = np.full(len(self), self.constants[name])
        return self._made[name]

    def take(self, rows: Indices) -> "Rows":
        """Return some rows, given in rising order."""
        if len(rows) == len(self) and np.all(rows[1:] != rows[:-1]):
            return self
        return replace(self, stored=columns.take(self.stored, rows), numbers=self.numbers[rows])

    def scalars(self, source: str | Expression, *, missing: float = np.nan) -> NDArray[Any]:
        """Return a variable or an expression that must give one number a row."""
        with self.blaming(source if isinstance(source, str) else source.text):
            found = self[source] if isinstance(source, str) else self._evaluate(source)
            values = columns.numeric(found, missing=missing)
            if not isinstance(values, np.ndarray) or values.ndim != 1:
                raise TypeError(f"it gives {columns.describe(values)}, not one number a row")
        return values

    def labels(self) -> dict[str, NDArray[Any]]:
        if self.config.classes:
            return {SIMPLE_LABEL: self._classes()}
        labels = {}
        for name in self.config.custom_labels:
            with self.blaming(f"the label {name}"):
                labels[name] = columns.numeric(self[name])
                if isinstance(labels[name], columns.Jagged):
                    labels[name] = columns.to_awkward(labels[name]).to_numpy()
        return labels

    @contextmanager
    def blaming(self, what: str) -> Iterator[None]:
        try:
            yield
        except EvenfeedError:
            raise
        except Exception as error:
            cause = str(error).strip().split("\n")[0]
            rows = f", rows {self.numbers[0]:,} to {self.numbers[-1]:,}" if len(self) else ""
            raise DataError(
                f"{self.path}{rows}: cannot compute {what} ({type(error).__name__}: {cause}). "
                "Correct the data YAML, or leave such rows out with a selection."
            ) from error

    def _evaluate(self, expression: Expression) -> Column:
        value = expression(self.__getitem__)
        if isinstance(value, int | float | np.generic):
            return np.full(len(self), value)
        is_column = isinstance(value, np.ndarray | columns.Jagged) or columns.is_awkward(value)
        if not is_column or len(value) != len(self):
            raise TypeError("it does not give one value or list for each row")
        return value

    def _classes(self) -> Indices:
        marks = np.stack([self.scalars(column) for column in self.config.classes.values()])
        valid = ((marks == 1).sum(0) == 1) & ((marks != 0).sum(0) == 1)
        if not valid.all():
            row = int(valid.argmin())
            pairs = zip(self.config.classes, marks[:, row].tolist(), strict=True)
            found = ", ".join(f"{name}={mark}" for name, mark in pairs)
            raise DataError(
                f"{self.path}, row {self.numbers[row]:,}: exactly one label must be 1 and the "
                f"others 0, but it has {found}. Correct the labels, leave such rows out with a "
                "selection, or give the file as data.predict."
            )
        return marks.argmax(0)
