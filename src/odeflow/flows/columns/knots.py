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
# A valley is filled to this share of its rim, unless that takes over this many times the rows.
FILL_HEIGHT = 0.5
MAX_FILL = 2.0
# A segment with a smaller share of the rows is a spike, and no valley's rim.
MODE_SHARE = 0.05


def fit_spline(column: np.ndarray, grid: Grid, keep_gaps: bool = False) -> Spline:
    """Start from the quartiles, and split each segment that the spline fits clearly badly."""
    edges, below = _candidate_edges(column, grid)
    quartiles = torch.searchsorted(below, below[-1] * torch.linspace(0, 1, 5, dtype=below.dtype))
    chosen = torch.cat([quartiles, torch.tensor([len(edges) - 1])]).unique()
    while True:
        rows = below[chosen].diff() + PRIOR_ROWS
        spline = _spline_of(edges[chosen], rows)
        splits = _best_splits(ndtr(spline.forward(edges[None])[0][0]), below, chosen)
        splits = splits[: MAX_KNOTS - len(chosen)]
        if not splits:
            knots = edges[chosen]
            return _spline_of(knots, _fill_valleys(knots.diff(), rows)) if keep_gaps else spline
        chosen = torch.cat([chosen, torch.tensor(splits)]).unique()


def _spline_of(knots: torch.Tensor, rows: torch.Tensor) -> Spline:
    """The spline that gives each segment its rows' share of a standard normal."""
    mass = torch.cat([rows.new_tensor([PRIOR_ROWS]), rows]).cumsum(0)
    return Spline.through(knots, ndtri(mass / (mass[-1] + PRIOR_ROWS)))


def _fill_valleys(widths: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Add imagined rows between modes, so that the spline leaves the gap open."""
    density = rows / widths
    peaks = density * (rows >= MODE_SHARE * rows.sum())
    rim = torch.minimum(peaks.cummax(0).values, peaks.flip(0).cummax(0).values.flip(0))
    added = (FILL_HEIGHT * rim - density).clamp(min=0) * widths
    valley = (peaks >= rim).cumsum(0)
    return rows + added * (torch.bincount(valley, added)[valley] <= MAX_FILL * rows.sum())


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
