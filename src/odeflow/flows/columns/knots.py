"""Choose the knots of the spline that makes one column standard normal."""

import numpy as np
import torch
from torch.special import ndtr, ndtri, xlogy

from odeflow.flows.columns.grid import Grid
from odeflow.flows.columns.spline import Spline

MAX_KNOTS = 128
# A new knot must gain this many nats on the training rows, beyond the log of their number.
KNOT_PRICE = 3.0
# Rows' worth of probability added to every segment and tail, so that no value is impossible.
PRIOR_ROWS = 0.5


def fit_spline(column: np.ndarray, grid: Grid) -> Spline:
    """Start from the quartiles, and split each segment that the spline fits clearly badly."""
    edges, below = _candidate_edges(column, grid)
    quartiles = torch.searchsorted(below, below[-1] * torch.linspace(0, 1, 5, dtype=below.dtype))
    chosen = torch.cat([quartiles, torch.tensor([len(edges) - 1])]).unique()
    while True:
        mass = below[chosen] + PRIOR_ROWS * torch.arange(1, len(chosen) + 1)
        spline = Spline.through(edges[chosen], ndtri(mass / (mass[-1] + PRIOR_ROWS)))
        splits = _best_splits(ndtr(spline.forward(edges[None])[0][0]), below, chosen)
        splits = splits[: MAX_KNOTS - len(chosen)]
        if not splits:
            return spline
        chosen = torch.cat([chosen, torch.tensor(splits)]).unique()


def _candidate_edges(column: np.ndarray, grid: Grid) -> tuple[torch.Tensor, torch.Tensor]:
    """Places that no row sits on, and the number of rows below each."""
    ordered = np.sort(column)
    if grid.step:
        cells = np.unique(np.round((ordered - grid.origin) / grid.step))
        edges = grid.origin + grid.step * np.union1d(cells - 0.5, cells + 0.5)
    else:
        values = np.unique(ordered)
        edges = np.concatenate([values[:1], values[:-1] / 2 + values[1:] / 2, values[-1:]])
    edges = np.unique(edges)
    below = np.searchsorted(ordered, edges).astype(np.float64)
    below[0], below[-1] = 0, len(ordered)
    return torch.from_numpy(edges), torch.from_numpy(below)


def _best_splits(cdf: torch.Tensor, below: torch.Tensor, chosen: torch.Tensor) -> list[int]:
    """In each segment, the edge with the largest likelihood ratio if it pays; best first."""
    found = []
    for start, end in zip(chosen[:-1].tolist(), chosen[1:].tolist(), strict=True):
        rows = below[end] - below[start]
        if end - start < 2 or rows == 0:
            continue
        left = below[start + 1 : end] - below[start]
        share = (cdf[start + 1 : end] - cdf[start]) / (cdf[end] - cdf[start])
        expected = rows * share.clamp(1e-15, 1 - 1e-15)
        gain = xlogy(left, left / expected) + xlogy(rows - left, (rows - left) / (rows - expected))
        # One row next to a knot is luck; it takes a few to show a feature.
        gain = torch.where((left == 1) | (left == rows - 1), gain / 2, gain)
        if gain.max() > KNOT_PRICE + below[-1].log():
            found.append((float(gain.max()), start + 1 + int(gain.argmax())))
    return [edge for _, edge in sorted(found, reverse=True)]
