"""Increasing maps, one for each column, with exact inverses and logarithmic tails.

Between knots the map is a rational quadratic (Durkan et al., "Neural Spline Flows"). Past the
last knot it is z = z_end + log(1 + slope * (x - x_end)), so the farthest outlier stays finite.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class _Segment(NamedTuple):
    x: Tensor
    z: Tensor
    width: Tensor
    height: Tensor
    left_slope: Tensor
    right_slope: Tensor


class Spline(NamedTuple):
    """Knots and slopes of shape (columns, knots). Short rows repeat their last knot."""

    x: Tensor
    z: Tensor
    slope: Tensor

    @classmethod
    def through(cls, x: Tensor, z: Tensor) -> "Spline":
        """The smooth spline of one column through its knots, with Fritsch and Butland's slopes."""
        width = x.diff()
        secant = z.diff() / width
        left, right = 2 * width[1:] + width[:-1], width[1:] + 2 * width[:-1]
        inner = (left + right) / (left / secant[:-1] + right / secant[1:])
        return cls(x[None], z[None], torch.cat([secant[:1], inner, secant[-1:]])[None])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map (columns, rows) values; also return the logarithm of the slope at each."""
        inside = x.clamp(self.x[:, :1], self.x[:, -1:])
        segment = self._segment(self.x, inside)
        secant = segment.height / segment.width
        u = (inside - segment.x) / segment.width
        cross = u * (1 - u)
        below = secant + (segment.left_slope + segment.right_slope - 2 * secant) * cross
        z = segment.z + segment.height * (secant * u * u + segment.left_slope * cross) / below
        above = segment.right_slope * u * u + 2 * secant * cross + segment.left_slope * (1 - u) ** 2
        slope = above * (secant / below) ** 2
        side = (x - inside).sign()
        tail = (slope * (x - inside) * side).clamp(max=torch.finfo(x.dtype).max).log1p()
        return z + side * tail, slope.log() - tail

    def inverse(self, z: Tensor) -> Tensor:
        inside = z.clamp(self.z[:, :1], self.z[:, -1:])
        segment = self._segment(self.z, inside)
        secant = segment.height / segment.width
        rise = (inside - segment.z) / segment.height
        bend = rise * (segment.left_slope + segment.right_slope - 2 * secant)
        a, b, c = secant - segment.left_slope + bend, segment.left_slope - bend, secant * rise
        u = 2 * c / (b + (b * b + 4 * a * c).clamp(min=0).sqrt())
        end_slope = torch.where(z < inside, self.slope[:, :1], self.slope[:, -1:])
        tail = (z - inside).sign() * (z - inside).abs().expm1() / end_slope
        return segment.x + u * segment.width + tail

    def _segment(self, knots: Tensor, values: Tensor) -> _Segment:
        index = torch.searchsorted(knots, values.detach().contiguous()) - 1
        index = index.clamp(0, knots.shape[1] - 2)
        parts = (self.x, self.z, self.x.diff(), self.z.diff(), self.slope, self.slope[:, 1:])
        return _Segment(*(part.gather(1, index) for part in parts))
