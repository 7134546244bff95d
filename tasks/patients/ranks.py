"""Where the first true answer stands. Ties count as their expected value, in any order."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CUTOFFS = (1, 3, 5, 10)


def standings(scores: Tensor, is_true: Tensor, is_listed: Tensor | None = None) -> Tensor:
    """Return, for each row, the answers above its best true one, those level with it, and the
    true ones among the latter."""
    scores = scores.float().nan_to_num(-1e30)
    if is_listed is not None:
        scores = scores.masked_fill(~is_listed, -torch.inf)
    best = scores.masked_fill(~is_true, -torch.inf).amax(1, keepdim=True)
    is_level = scores == best
    counts = [mask.count_nonzero(1) for mask in (scores > best, is_level, is_level & is_true)]
    return torch.stack(counts, 1)


def expectations(rows: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each row's reciprocal rank, and the share of rows found at or before each rank."""
    kinds, kind_of, counts = np.unique(
        rows.numpy(), axis=0, return_inverse=True, return_counts=True
    )
    reciprocal = np.zeros(len(kinds))
    at_rank = np.zeros(max(kinds[:, :2].sum(1).max(), *_CUTOFFS))
    for kind, (above, level, true) in enumerate(kinds.tolist()):
        places = np.arange(level - true + 1)
        still_missing = np.cumprod(1 - true / (level - places))
        chances = -np.diff(still_missing, prepend=1.0)
        reciprocal[kind] = (chances / (above + places + 1)).sum()
        at_rank[above + places] += chances * counts[kind]
    return reciprocal[kind_of.ravel()], at_rank.cumsum() / len(rows)


def rank_metrics(
    rankers: Mapping[str, Tensor], labels: Tensor, label_name: str
) -> dict[str, float]:
    """Score the ranker "model" in full, and the others under their names."""
    _, group, sizes = np.unique(labels.numpy(), return_inverse=True, return_counts=True)
    metrics: dict[str, float] = {}
    for name, rows in rankers.items():
        reciprocal, recall = expectations(rows)
        order = np.lexsort([reciprocal, group])  # sums must not depend on the order of patients
        by_group = np.bincount(group[order], reciprocal[order]) / sizes
        scores = {"mrr": reciprocal[order].mean(), f"mrr_by_{label_name}": by_group.mean()}
        scores |= {f"top{k}": recall[k - 1] for k in (_CUTOFFS if name == "model" else (1,))}
        prefix = "" if name == "model" else f"{name}/"
        metrics |= {prefix + metric: float(value) for metric, value in scores.items()}
    return metrics


def rank_curves(axes: "Axes", rankers: Mapping[str, Tensor], found: str) -> None:
    for name, rows in rankers.items():
        reciprocal, recall = expectations(rows)
        style: dict[str, Any] = {"color": "grey", "linestyle": ":"} if name == "chance" else {}
        axes.plot(
            np.arange(1, len(recall) + 1),
            recall,
            label=f"{name.replace('_', ' ')} (MRR {reciprocal.mean():.3f})",
            linewidth=2.5 if name == "model" else 1.2,
            **style,
        )
    axes.set(
        xscale="log", xlabel="rank", ylabel=f"patients with {found} by that rank", ylim=(0, 1.02)
    )
    ticks = [k for k in (1, 2, 5, 10, 20, 50, 100, 1000, 10_000) if k <= axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def under(measured: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): rows for k, rows in measured.items() if k.startswith(prefix)}
