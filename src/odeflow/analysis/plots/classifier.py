"""Pictures of a classifier: its confusion matrix, feature space, trajectories and regions."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from odeflow.analysis.plots.canvas import canvas, literal, name_axes, scatter
from odeflow.data.splits import Rows
from odeflow.models.classifier import Classifier

POINTS = 1_000
PATHS = 60
GRID = 120
NAMED_CLASSES = 20
PALETTE = np.array(colormaps["tab10"](range(10)))


@torch.no_grad()
def classifier_figures(
    model: Classifier, rows: Rows, names: Sequence[str], classes: Sequence[str]
) -> dict[str, Figure]:
    x, y = rows.take(torch.randperm(len(rows.x))[:POINTS])
    assert y is not None
    figures = {
        "confusion": _confusion(y, model.log_probabilities(x).argmax(1), classes),
        "features": _feature_space(model, x, y.numpy(), classes),
    }
    if x.ndim == 2 and x.shape[1] == 2 and x.isfinite().all():
        figures["regions"] = _regions(model, x, y.numpy(), names)
    return figures


def _colours(labels: np.ndarray) -> np.ndarray:
    return PALETTE[labels % len(PALETTE)]


def _confusion(true: Tensor, predicted: Tensor, classes: Sequence[str]) -> Figure:
    size = len(classes)
    counts = torch.bincount(true * size + predicted, minlength=size**2).view(size, size).numpy()
    figure, (axes,) = canvas(1, 1, (6.0, 5.4))
    axes.imshow(counts, cmap="Blues")
    name_axes(axes, "Confusion matrix", ["predicted", "true"])
    if size <= NAMED_CLASSES:
        labels = [literal(name, 14) for name in classes]
        axes.set_xticks(range(size), labels, rotation=45, ha="right")
        axes.set_yticks(range(size), labels)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
    return figure


def _plane(points: Tensor) -> np.ndarray:
    """(..., dim) points on their two principal axes, or as they are if they have at most two."""
    flat = points.flatten(0, -2).cpu()
    if flat.shape[1] > 2:
        flat = (flat - flat.mean(0)) @ torch.pca_lowrank(flat, min(6, *flat.shape))[2][:, :2]
    return flat.view(*points.shape[:-1], -1).numpy()


def _feature_space(model: Classifier, x: Tensor, y: np.ndarray, classes: Sequence[str]) -> Figure:
    times = torch.linspace(0, getattr(model.block, "end_time", 1.0), 16)
    start = model.start_state(x[:PATHS].to(model.device))
    path = _plane(model.block.trajectory(start, times).flatten(2))
    features = _plane(model.in_chunks(model.features, 128, x))
    figure, (left, right) = canvas(1, 2, (5.0, 4.4))
    labels = ["axis 1", "axis 2"]
    if path.shape[2] == 1:
        path = np.dstack([times[:, None].expand(-1, path.shape[1]).numpy(), path[..., 0]])
        features, labels = np.column_stack([y, features]), ["time", "state"]
    for line, colour in zip(path.transpose(1, 0, 2), _colours(y), strict=False):
        left.plot(*line.T, color=colour, linewidth=0.8, marker="o", markevery=[-1], markersize=4)
    for label, name in enumerate(classes[:NAMED_CLASSES]):
        colour = PALETTE[label % len(PALETTE)]
        scatter(right, features[y == label], 12, color=colour, label=literal(name, 14))
    right.legend(fontsize=8)
    name_axes(left, "Trajectories, ending at the dots", labels)
    name_axes(
        right, "What the linear head sees", labels if labels[0] != "time" else ["class", "state"]
    )
    return figure


def _regions(model: Classifier, x: Tensor, y: np.ndarray, names: Sequence[str]) -> Figure:
    pad = 0.1 * (x.amax(0) - x.amin(0))
    (left, bottom), (right, top) = (x.amin(0) - pad).tolist(), (x.amax(0) + pad).tolist()
    grid = torch.cartesian_prod(
        torch.linspace(left, right, GRID), torch.linspace(bottom, top, GRID)
    )
    predicted = model.log_probabilities(grid.double()).argmax(1).view(GRID, GRID).T.numpy()
    figure, (axes,) = canvas(1, 1, (5.2, 5.0))
    extent = (left, right, bottom, top)
    axes.imshow(_colours(predicted), origin="lower", extent=extent, aspect="auto", alpha=0.25)
    scatter(axes, x, 12, c=_colours(y))
    name_axes(axes, "Decision regions", names)
    return figure
