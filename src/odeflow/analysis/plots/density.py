"""Pictures of a density: its map and trajectories in 2-D, and its samples beside the data."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from odeflow.analysis.plots.canvas import BLUE, ORANGE, canvas, literal, name_axes, scatter
from odeflow.data.splits import Rows
from odeflow.flows.cnf import CNF
from odeflow.models.density import DensityModel

POINTS = 2_000
GRID = 80
PAIRED_COLUMNS = 5
HISTOGRAMS = 20


@torch.no_grad()
def density_figures(model: DensityModel, rows: Rows, names: Sequence[str]) -> dict[str, Figure]:
    x, y = rows.take(torch.randperm(len(rows.x))[:POINTS])
    repeats = max(1, POINTS // len(x))
    drawn = model.sample(len(x) * repeats, None if y is None else y.repeat(repeats, 1))
    names = [names[index] for index in model.varying]
    data, samples = x[:, model.varying].numpy(), drawn[:, model.varying].numpy()
    figures = {"samples": _histograms(data, samples, names)}
    if len(names) > 1:
        figures["pairs"] = _pairs(data, samples[: max(len(data), 500)], names[:PAIRED_COLUMNS])
    if x.shape[1] == len(names) == 2 and y is None:
        figures["density"] = density_map(partial(_centre_log_prob, model), x, names)
    if len(names) == 2 and isinstance(model.flow, CNF):
        few = Rows(x, y).take(slice(300)).to(model.device)
        figures["trajectories"] = trajectories(model.flow, *model.to_flow(*few)[:2])
    return figures


def _centre_log_prob(model: DensityModel, x: Tensor) -> Tensor:
    """One point of each cell is enough for a picture."""

    def log_prob(x: Tensor) -> Tensor:
        z, _, log_jacobian = model.to_flow(x, None, x.new_tensor(0.5))
        return model.flow.log_prob(z) + log_jacobian

    return model.in_chunks(log_prob, 1024, x)


def density_map(log_prob: Callable[[Tensor], Tensor], x: Tensor, names: Sequence[str]) -> Figure:
    limits = [_limits(column.cpu().numpy(), margin=0.15) for column in x.T]
    across, up = (torch.linspace(*limit, GRID, dtype=x.dtype, device=x.device) for limit in limits)
    density = log_prob(torch.cartesian_prod(across, up)).exp().view(GRID, GRID).T.cpu().numpy()
    figure, (left, right) = canvas(1, 2, (4.4, 4.0))
    scatter(left, x, 6 if len(x) > 500 else 14, alpha=0.6, color=BLUE)
    left.set(xlim=limits[0], ylim=limits[1])
    image = right.imshow(density, origin="lower", extent=(*limits[0], *limits[1]), aspect="auto")
    figure.colorbar(image)
    name_axes(left, "Data", names)
    name_axes(right, "Model density", names)
    return figure


def trajectories(flow: CNF, x: Tensor, context: Tensor | None = None) -> Figure:
    times = torch.linspace(0, 1, 25) ** 2 * flow.pieces * flow.end_time
    path = flow.trajectory(x, times, context).cpu().numpy()
    figure, (axes,) = canvas(1, 1, (5.5, 5.5))
    axes.plot(path[..., 0], path[..., 1], color="0.6", linewidth=0.5, zorder=1)
    scatter(axes, path[0], 14, color=BLUE, label="data", zorder=2)
    scatter(axes, path[-1], 14, color=ORANGE, label="noise", zorder=2)
    axes.set(title="Trajectories in the flow's space", aspect="equal")
    axes.legend()
    return figure


def _limits(values: np.ndarray, margin: float = 0.08) -> tuple[float, float]:
    low, high = np.quantile(values, [0.005, 0.995])
    pad = margin * (high - low) or 0.5
    return float(low - pad), float(high + pad)


def _histograms(data: np.ndarray, samples: np.ndarray, names: Sequence[str]) -> Figure:
    names = names[:HISTOGRAMS]
    across = min(len(names), 5 if len(names) > 8 else 4)
    figure, axes = canvas(-(-len(names) // across), across, (3.0, 2.2), layout="tight")
    for panel, name, real, drawn in zip(axes, names, data.T, samples.T, strict=False):
        bins = np.linspace(*_limits(real), min(40, max(10, len(real) // 12)) + 1)
        shares = [np.histogram(values, bins)[0] / len(values) for values in (real, drawn)]
        panel.stairs(shares[0], bins, fill=True, alpha=0.45, color=BLUE, label="data")
        panel.stairs(shares[1], bins, color=ORANGE, linewidth=1.5, label="samples")
        panel.set(xlabel=literal(name), yticks=[])
    axes[0].legend(fontsize=8)
    for panel in axes[len(names) :]:
        panel.remove()
    return figure


def _pairs(data: np.ndarray, samples: np.ndarray, names: Sequence[str]) -> Figure:
    """Each pair of columns twice over: the data, and beside it the samples."""
    pairs = [(i, j) for j in range(len(names)) for i in range(j)]
    across = min(len(pairs), 5)
    bands = -(-len(pairs) // across)
    figure, axes = canvas(2 * bands, across, (3.0, 2.4), layout="tight")
    unused = set(axes)
    for place, (i, j) in enumerate(pairs):
        top = place // across * 2 * across + place % across
        for panel, points, colour, title in (
            (axes[top], data, BLUE, "data"),
            (axes[top + across], samples, ORANGE, "samples"),
        ):
            scatter(panel, points[:, [i, j]], 4, alpha=0.5, color=colour)
            panel.set(xlim=_limits(data[:, i]), ylim=_limits(data[:, j]))
            name_axes(panel, title if place % across == 0 else "", (names[i], names[j]))
            unused.remove(panel)
    for panel in unused:
        panel.remove()
    return figure
