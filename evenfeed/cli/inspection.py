"""``stage=inspect``: what the data holds, how it loads and where it leaks, without training."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenfeed.cli import console
from evenfeed.cli.inspection_page import render
from evenfeed.datamodules.base import FeedDataModule, Role
from evenfeed.datamodules.dataset import BatchDataset, Share
from evenfeed.samplers.dealing import Placement
from evenfeed.samplers.plan import Plan

REPORT_VERSION = 1
_TIMED_SECONDS = 0.5
_HISTOGRAM_BINS = 40


def inspect_data(data: FeedDataModule, roles: list[Role], task: str, folder: Path) -> None:
    splits = {
        name: _describe(dataset, data._sampler(dataset, role).plan(0))
        for role in roles
        for name, dataset in data.splits([role]).items()
    }
    overlaps = data.overlaps(thorough=True)
    report = {
        "version": REPORT_VERSION,
        "task": task,
        "sample": data.sample_description if data.uses_sample else None,
        "splits": splits,
        "overlaps": [asdict(overlap) for overlap in overlaps],
    }
    (folder / "inspect.json").write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    table = [_summary_row(name, split) for name, split in splits.items()]
    header = ["split", "records", "length (min, median, max)", "labels", "padding", "records/s"]
    (folder / "inspect.html").write_text(render(report, header, table), encoding="utf-8")
    console.show_table("Contents", header, table)
    for name, split in splits.items():
        for note in split["notes"]:
            console.say(f"{name}: {note}", style="yellow")
    found = [overlap for overlap in overlaps if overlap.count]
    console.say(
        f"Leak audit: {len(found)} of {len(overlaps)} checks found something.", style="bold"
    )
    for overlap in found:
        console.say(f"  {overlap}", style="yellow")
    console.say(f"The full report is {folder / 'inspect.html'}")


def _describe(dataset: BatchDataset, plan: Plan) -> dict[str, Any]:
    lengths, labels = dataset.lengths, dataset.labels()
    classes = {str(k): int(n) for k, n in labels.items()} if isinstance(labels, Mapping) else None
    return {
        "records": len(dataset),
        "files": list(dataset.files),
        "notes": dataset.notes,
        "lengths": _distribution(lengths),
        "classes": classes,
        "values": None if isinstance(labels, Mapping) else _distribution(labels),
        "batches": len(plan),
        "padding": None if lengths is None else _padding(plan, lengths, dataset.padded_length),
        "records_per_second": _speed(dataset, plan),
    }


def _distribution(values: NDArray[Any] | None) -> dict[str, Any] | None:
    if values is None or not len(values):
        return None
    low, high = values.min().item(), values.max().item()
    bins: Any = _HISTOGRAM_BINS
    if values.dtype.kind == "i":  # bins of unequal numbers of integers would look like a comb
        width = (high - low) // _HISTOGRAM_BINS + 1
        bins = np.arange(low - 0.5, high + width, width)
    counts, edges = np.histogram(values, bins)
    summary = {"min": low, "median": float(np.median(values)), "max": high}
    return {**summary, "counts": counts.tolist(), "edges": edges.tolist()}


def _padding(plan: Plan, lengths: NDArray[np.int32], fixed: int | None) -> float | None:
    """Return the share of padding in an epoch's batches."""
    if fixed:
        return float(1 - np.minimum(lengths, fixed).mean() / fixed)
    if plan.num_records != len(lengths):  # a weighted draw
        return None
    ordered = lengths if plan.order is None else lengths[plan.order]
    by_start = np.argsort(plan.starts)
    longest = np.maximum.reduceat(ordered, plan.starts[by_start])
    return float(1 - ordered.sum() / max((longest * plan.sizes[by_start]).sum(), 1))


def _speed(dataset: BatchDataset, plan: Plan) -> float:
    """Return records a second in this process, once the kernels are loaded."""
    share = Share(plan, Placement())
    dataset.load(next(dataset.jobs(share, for_workers=False)))
    batches, start = 0, time.perf_counter()
    for job in dataset.jobs(share, for_workers=False):
        batches += len(dataset.load(job))
        if time.perf_counter() - start > _TIMED_SECONDS:
            break
    return float(plan.positions[batches] / (time.perf_counter() - start))


def _summary_row(name: str, split: dict[str, Any]) -> list[str]:
    lengths, classes, values = split["lengths"], split["classes"], split["values"]
    labels = ""
    if classes:
        labels = f"{len(classes):,} classes"
    elif values:
        labels = f"{values['min']:.3g} to {values['max']:.3g}"
    return [
        name,
        f"{split['records']:,}",
        f"{lengths['min']:,}, {lengths['median']:,.0f}, {lengths['max']:,}" if lengths else "",
        labels,
        "" if split["padding"] is None else f"{split['padding']:.1%}",
        f"{split['records_per_second']:,.0f}",
    ]
