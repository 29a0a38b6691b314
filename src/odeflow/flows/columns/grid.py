"""Find the grid that a column was rounded to."""

import math
from typing import NamedTuple

import numpy as np

# A few averaged or imputed cells must not hide the grid that the rest lie on.
ON_GRID_SHARE = 0.95
ON_GRID_SLACK = 0.01
MAX_DIGITS = 14
# A repeated value in an unrounded column is a point mass; it gets a cell this wide, in spreads.
POINT_MASS_WIDTH = 1e-4


class Grid(NamedTuple):
    """The values `origin + k * step`. A step of 0 stands for an unrounded column."""

    origin: float = 0.0
    step: float = 0.0


def find_grid(column: np.ndarray) -> Grid:
    """The coarsest grid that holds nearly all of a column that is not constant."""
    values, counts = np.unique(column, return_counts=True)
    commonest = int(counts.argmax())
    origin = float(values[commonest])
    # The commonest value lies on every grid through it, so it gets no vote.
    offsets, votes = np.delete(values, commonest) - origin, np.delete(counts, commonest)

    def on_grid(step: float) -> np.ndarray:
        return np.abs(offsets / step - np.round(offsets / step)) < ON_GRID_SLACK

    def holds(step: float) -> bool:
        apart = np.abs(offsets) > step / 2
        return bool(votes[on_grid(step) & apart].sum() >= ON_GRID_SHARE * votes.sum())

    magnitude = math.floor(math.log10(np.median(np.abs(offsets)) + abs(origin))) + 1
    steps = []
    for exponent in range(magnitude, magnitude - MAX_DIGITS, -1):
        if holds(unit := 10.0**exponent):
            multiples = offsets[on_grid(unit) & (np.abs(offsets) < unit * 2**53)] / unit
            steps.append(float(f"{np.gcd.reduce(np.round(multiples).astype(np.int64))}e{exponent}"))
            break
    # Integers that were rescaled lie on a grid that is not decimal.
    gap = float(np.quantile(np.diff(values), 0.5, method="lower"))
    if gap > 1.5 * max(steps, default=0.0) and holds(gap):
        steps.append(gap)
    if steps:
        return Grid(origin, max(steps))
    if counts[commonest] > max(2, len(column) // 1000):
        spread = np.median(np.abs(offsets))
        return Grid(origin, 10.0 ** math.floor(math.log10(spread * POINT_MASS_WIDTH)))
    return Grid()
