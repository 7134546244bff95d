"""The inspection report as one HTML page that needs no other file."""

import base64
import io
import warnings
from collections import Counter
from importlib import resources
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MAX_CLASSES = 20


def render(report: dict[str, Any], header: list[str], rows: list[list[str]]) -> str:
    source = resources.files("evenfeed.cli").joinpath("inspection.html").read_text("utf-8")
    pictures = {
        title: _picture(title, key, columns)
        for title, key in (("Lengths", "lengths"), ("Labels", "values"), ("Classes", "classes"))
        if (columns := {name: split[key] for name, split in report["splits"].items() if split[key]})
    }
    template = jinja2.Environment(autoescape=True).from_string(source)
    return template.render(report=report, header=header, rows=rows, pictures=pictures)


def _picture(title: str, key: str, splits: dict[str, Any]) -> str:
    figure = Figure(figsize=(5.4, 3.4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    (_class_shares if key == "classes" else _histograms)(axes, splits)
    for text in axes.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def _histograms(axes: Axes, splits: dict[str, Any]) -> None:
    for name, distribution in splits.items():
        counts, edges = distribution["counts"], distribution["edges"]
        area = sum(counts) * (edges[1] - edges[0])
        axes.stairs([count / area for count in counts], edges, label=name, linewidth=1.5)
    axes.set_ylabel("density")


def _class_shares(axes: Axes, splits: dict[str, Any]) -> None:
    totals: Counter[str] = sum(map(Counter, splits.values()), Counter())
    shown = [name for name, _ in totals.most_common(_MAX_CLASSES)]
    width = 0.8 / len(splits)
    for at, (name, counts) in enumerate(splits.items()):
        shares = [counts.get(label, 0) / max(sum(counts.values()), 1) for label in shown]
        places = [index - 0.4 + (at + 0.5) * width for index in range(len(shown))]
        axes.bar(places, shares, width, label=name)
    rotation = 90 if sum(map(len, shown)) > 40 else 0
    axes.set_xticks(range(len(shown)), [n[:18] for n in shown], rotation=rotation, parse_math=False)
    axes.set_ylabel("share of the split")
    axes.margins(y=0.25)
    if len(totals) > len(shown):
        axes.set_xlabel(f"the {len(shown)} commonest of {len(totals):,}")
