"""Pictures of test results that several tasks share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CLASSES = 24
_MAX_ANNOTATED_CLASSES = 12


def confusion_matrix(axes: "Axes", counts: Tensor, classes: Sequence[str]) -> None:
    """Draw ``counts[true, predicted]`` as shares of each row, for the commonest classes."""
    matrix = counts.numpy()
    totals = matrix.sum(1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    shares = matrix[np.ix_(shown, shown)] / np.maximum(totals[shown], 1)[:, None]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, label="share of the true class")
    names = [classes[index][:20] for index in shown]
    rotation = 90 if max(map(len, names)) > 2 else 0
    axes.set_xticks(range(len(shown)), names, rotation=rotation, parse_math=False)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(classes):
        axes.set_title(f"the {len(shown)} commonest of {len(classes)} classes", fontsize="small")
    if len(shown) <= _MAX_ANNOTATED_CLASSES:
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.5 else "black"
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour, size=8)
