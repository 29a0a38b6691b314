"""Dequantise, reshape and whiten a table's columns, counting every Jacobian."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.special import ndtri

from odeflow.errors import InputError, check_choice
from odeflow.flows.columns.grid import MAX_DIGITS, Grid, find_grid
from odeflow.flows.columns.knots import MAX_KNOTS, fit_spline
from odeflow.flows.columns.spline import Spline

KINDS = ("quantile", "standardise", "none")
MAX_FIT_CELLS = 2_000_000
MIN_FIT_ROWS = 20_000
# In standard deviations: a narrower cell is a point, and a farther one underflows the normal CDF.
POINT_WIDTH = 1e-5
CDF_RANGE = 30.0
# Whitening magnifies no direction by more than 1 / sqrt(this), even among collinear columns.
MIN_VARIANCE = 1e-4
# This many rows on a column's extreme value make it a bound that samples keep to.
ROWS_ON_BOUND = 3
# A column depends on the others if they explain this share of the variance of its ranks.
DEPENDENT_SHARE = 0.25


class Encoded(NamedTuple):
    z: Tensor
    log_jacobian: Tensor


class ColumnTransform(nn.Module):
    """The map from rows in their own units to the flow's space. It works in float64.

    `quantile` makes each column standard normal with a spline, then whitens the columns jointly.
    `standardise` only centres and scales them, and `none` leaves them as they are.

    A rounded value stands for its whole cell. An offset in (0, 1) picks a quantile of the standard
    normal within the cell's image, and `log_jacobian` includes that draw's importance weight. So
    the mean of p(z) exp(log_jacobian) over offsets is the cell's probability over its volume.
    """

    centre: Tensor
    scale: Tensor
    origin: Tensor
    step: Tensor
    unit: Tensor
    lowest: Tensor
    highest: Tensor
    knots: Tensor
    mean: Tensor
    whitening: Tensor

    def __init__(self, dim: int, kind: str = "quantile", dequantise: bool = True) -> None:
        super().__init__()
        self.dim = dim
        self.kind = check_choice("transform", kind, KINDS)
        self.dequantise = dequantise and kind != "none"
        starts = {"centre": 0.0, "scale": 1.0, "origin": 0.0, "step": 0.0, "unit": 0.0, "mean": 0.0}
        for name, value in {**starts, "lowest": -math.inf, "highest": math.inf}.items():
            self.register_buffer(name, torch.full((dim,), value, dtype=torch.float64))
        self.register_buffer("whitening", torch.eye(dim, dtype=torch.float64))
        knots = MAX_KNOTS if kind == "quantile" else 0
        self.register_buffer("knots", torch.zeros(3, dim, knots, dtype=torch.float64))

    def fit(self, rows: Tensor, context: Tensor | None = None) -> "ColumnTransform":
        """Fit to the training rows, in which no column may be constant."""
        if self.kind == "none":
            return self
        rows = rows.double().cpu()
        if (rows.amin(0) == rows.amax(0)).any():
            raise InputError("a constant column has no density; leave it out before fitting")
        generator = torch.Generator().manual_seed(0)
        kept = torch.randperm(len(rows), generator=generator)
        kept = kept[: max(MIN_FIT_ROWS, MAX_FIT_CELLS // self.dim)]
        # With the extremes kept, a column that rarely varies still varies in the subsample.
        kept = torch.cat([kept, rows.argmin(0), rows.argmax(0)]).unique()
        rows, given = rows[kept], [] if context is None else [context[kept].double().cpu()]
        # Closing the gap between a column's modes leaves nothing to learn if it stands alone. If it
        # depends on others, that presses clusters together, and the flow must learn a cliff.
        keep_gaps = torch.zeros(self.dim, dtype=torch.bool)
        if self.kind == "quantile":
            keep_gaps = _explained_shares(torch.cat([rows, *given], 1)) > DEPENDENT_SHARE
        for index, column in enumerate(rows.T.numpy()):
            self._fit_column(index, column, bool(keep_gaps[index]))
        if self.kind == "standardise":
            self.centre.copy_(rows.mean(0))
            self.scale.copy_(rows.std(0, correction=0))
            return self
        offsets = torch.rand(rows.shape, generator=generator, dtype=rows.dtype)
        normal = self._to_normal(rows.to(self.mean.device), offsets.to(self.mean.device)).z
        self._fit_whitening(normal)
        return self

    def forward(self, x: Tensor, offsets: Tensor) -> Encoded:
        z, log_jacobian = self._to_normal(x.double(), offsets)
        log_whitening = torch.linalg.slogdet(self.whitening).logabsdet
        return Encoded((z - self.mean) @ self.whitening, log_jacobian + log_whitening)

    def inverse(self, z: Tensor) -> Tensor:
        """Rows in the data's units: on each column's grid and within its bounds."""
        normal = torch.linalg.solve(self.whitening, z.double(), left=False) + self.mean
        if self.kind == "quantile":
            x = Spline(*self.knots).inverse(normal.T).T
        else:
            x = normal * self.scale + self.centre
        for step in (self.step, self.unit):
            cells = ((x - self.origin) / step).round()
            x = torch.where(step > 0, self._tidy(self.origin + cells * step), x)
        return x.clamp(self.lowest, self.highest)

    def cell_width(self, x: Tensor) -> Tensor:
        """For each row, the longest side of its cell in the flow's space."""
        low, high = self._reshape(torch.cat([x - self.step / 2, x + self.step / 2]))[0].chunk(2)
        return ((high - low) * self.whitening.norm(dim=1)).amax(1)

    def _tidy(self, x: Tensor) -> Tensor:
        """Drop the rounding noise from points of the grid, so that 0.1 + 0.2 is 0.3."""
        size = torch.maximum(x.abs(), torch.maximum(self.origin.abs(), self.step))
        shift = 10 ** (MAX_DIGITS - size.log10().ceil()).clamp(min=0)
        return torch.where(shift <= 1e22, (x * shift).round() / shift, x) + 0.0

    def _reshape(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.kind != "quantile":
            return (x - self.centre) / self.scale, -self.scale.log().expand_as(x)
        z, log_slope = Spline(*self.knots).forward(x.T.contiguous())
        return z.T, log_slope.T

    def _to_normal(self, x: Tensor, offsets: Tensor) -> Encoded:
        ends, log_slopes = self._reshape(torch.cat([x - self.step / 2, x + self.step / 2]))
        (low, high), log_slope = ends.chunk(2), log_slopes[: len(x)]
        middle = (low + high) / 2
        is_cell = (high - low > POINT_WIDTH) & (middle.abs() < CDF_RANGE)
        # The CDF keeps its precision only on the negative side, so mirror the other.
        mirror = torch.where(middle > 0, -1.0, 1.0)
        low = _normal_cdf(torch.where(is_cell, low * mirror, -1.0))
        high = _normal_cdf(torch.where(is_cell, high * mirror, 0.0))
        drawn = ndtri(torch.lerp(low, high, offsets.double().clamp(1e-9, 1 - 1e-9))) * mirror
        log_weight = ((high - low).abs() / self.step).log() + (drawn**2 + math.log(math.tau)) / 2
        return Encoded(
            torch.where(is_cell, drawn, middle), torch.where(is_cell, log_weight, log_slope).sum(1)
        )

    def _fit_column(self, index: int, column: np.ndarray, keep_gaps: bool) -> None:
        grid = find_grid(column) if self.dequantise else Grid()
        self.origin[index], self.step[index], self.unit[index] = grid
        for bound, side in ((self.lowest, 1.0), (self.highest, -1.0)):
            extreme = (side * column).min()
            if (side * column == extreme).sum() >= ROWS_ON_BOUND:
                bound[index] = side * extreme
            elif extreme >= 0:
                bound[index] = 0.0
        if self.kind == "quantile":
            knots = torch.cat(tuple(fit_spline(column, grid, keep_gaps)))
            self.knots[:, index] = knots[:, -1:]
            self.knots[:, index, : knots.shape[1]] = knots

    def _fit_whitening(self, normal: Tensor) -> None:
        rows, dim = normal.shape
        self.mean.copy_(normal.mean(0))
        if rows > 2 * dim:
            variances, axes = torch.linalg.eigh(torch.cov(normal.T).reshape(dim, dim))
            self.whitening.copy_(axes * variances.clamp(min=MIN_VARIANCE).rsqrt() @ axes.T)


def _explained_shares(rows: Tensor) -> Tensor:
    """For each column's ranks, the R squared of a regression on the other columns' ranks."""
    columns = rows.T.contiguous()
    ordered = columns.sort().values
    ranks = torch.searchsorted(ordered, columns) + torch.searchsorted(ordered, columns, right=True)
    correlations = torch.corrcoef(ranks.double()).reshape(len(ranks), -1).nan_to_num()
    return 1 - 1 / torch.linalg.inv(correlations + 1e-3 * torch.eye(len(ranks))).diagonal()


def _normal_cdf(z: Tensor) -> Tensor:
    """The normal CDF. `torch.special.ndtr` rounds to zero below about -8; this does not."""
    return torch.special.erfc(-z / math.sqrt(2)) / 2
