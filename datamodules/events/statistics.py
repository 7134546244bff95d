"""What is measured once on the training rows: ``auto`` scaling, and the draw by weight."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evenfeed.datamodules.events import columns
from evenfeed.datamodules.events.files import remembered
from evenfeed.datamodules.events.rows import Rows
from evenfeed.datamodules.events.split import Split
from evenfeed.datamodules.events.weights import Table, Weights
from evenfeed.errors import DataError

_MAX_SCALING_ROWS = 200_000
_MAX_REPEATS = 10


class Draw(NamedTuple):
    table: Table | None
    #: For each row group.
    expected: Table
    notes: list[str]


def auto_scaling(split: Split) -> dict[str, list[float]]:
    """Return each ``auto`` variable's median, and 1 over its wider one-sigma side."""
    config = split.config
    names = sorted(
        {v.name for group in config.inputs.values() for v in group.variables if v.is_auto}
    )
    if not names:
        return {}
    fraction = min(config.auto_fraction, _MAX_SCALING_ROWS / max(split.rows.sum(), 1))

    def compute() -> dict[str, list[float]]:
        parts: dict[str, list[Any]] = {name: [np.empty(0, np.float32)] for name in names}
        for _, rows in split.scan(names, fraction=fraction):
            for name in names:
                with rows.blaming(name):
                    column = columns.numeric(rows[name])
                parts[name].append(columns.as_lists(column).values)
        return {name: _scaling(name, np.concatenate(parts.pop(name))) for name in names}

    options = {**split.identity(names, split.files), "names": names, "fraction": fraction}
    paths = [file.path for file in split.files]
    return remembered("event-scaling", paths, options, compute, split.cache_dir)


def _scaling(name: str, values: Any) -> list[float]:
    if not len(values):
        raise DataError(
            f"The rows read for auto scaling have no value of {name}. Raise "
            "preprocess.data_fraction, or give its centre and scale."
        )
    low, centre, high = np.percentile(np.nan_to_num(values), [16, 50, 84]).tolist()
    return [centre, 1 / (max(high - centre, centre - low) or 1)]


def weighted_draw(split: Split, weights: Weights) -> Draw:
    def scan() -> Iterator[Rows]:
        return (rows for _, rows in split.scan(weights.names))

    def compute() -> dict[str, Any]:
        table = weights.table(scan, int(split.rows.sum()))
        sums = np.zeros(len(split.rows))
        never = capped = 0
        for run, rows in split.scan(weights.names):
            found = weights.of(rows, table)
            sums[run] = np.bincount(split.row_groups_of(rows, run), found.clip(0, 1), len(run))
            never, capped = never + int((found <= 0).sum()), capped + int((found > 1).sum())
        listed = None if table is None else table.tolist()
        return {"table": listed, "sums": sums.tolist(), "never": never, "capped": capped}

    options = {**split.identity(weights.names, split.files), "weights": repr(weights)}
    paths = [file.path for file in split.files]
    found = remembered("event-weights", paths, options, compute, split.cache_dir)
    sums, total = np.array(found["sums"]), int(split.rows.sum())
    # As in weaver, rows are offered repeatedly until an epoch is about as long as the data.
    expected = sums * np.clip(total // max(sums.sum(), 1), 1, _MAX_REPEATS)
    if expected.sum() < 1:
        raise DataError(
            f"weights: the {total:,} training rows together weigh {sums.sum():.3g}, so none would "
            "be drawn. A weight is a chance from 0 to 1: scale the weights up."
        )
    notes = [f"An epoch draws {round(expected.sum()):,} times from {total:,} rows, by weight."]
    if found["never"]:
        notes.append(f"{found['never']:,} rows have no positive weight and are never drawn.")
    if found["capped"]:
        notes.append(f"{found['capped']:,} rows have a weight above 1, which counts as 1.")
    return Draw(None if found["table"] is None else np.array(found["table"]), expected, notes)
