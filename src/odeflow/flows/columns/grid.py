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
# Fewer distinct values than this could fit a converted grid by chance; more would take too long.
CONVERTED_VALUES = range(20, 1_000)


class Grid(NamedTuple):
    """The values `origin + k * step`. A step of 0 stands for an unrounded column.

    `unit` is what those values were then rounded to, such as 0.001 for seconds given in minutes.
    """

    origin: float = 0.0
    step: float = 0.0
    unit: float = 0.0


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
        converted = _converted_step(offsets, gap, step := max(steps))
        return Grid(origin, converted, step) if converted else Grid(origin, step)
    if counts[commonest] > max(2, len(column) // 1000):
        spread = np.median(np.abs(offsets))
        return Grid(origin, 10.0 ** math.floor(math.log10(spread * POINT_MASS_WIDTH)))
    return Grid()


def _converted_step(offsets: np.ndarray, gap: float, unit: float) -> float | None:
    """The step, close to `gap`, of a grid that was converted to other units and rounded again."""
    span = np.ptp(offsets)
    if gap < 5 * unit or len(offsets) not in CONVERTED_VALUES or span > 1_000 * gap:
        return None
    frequencies = np.arange(1 / (gap + unit), 1 / (gap - unit), unit / gap / span / 8)
    best, fewest = None, (1 - ON_GRID_SHARE) * len(offsets)
    for frequency in frequencies:
        cells = np.round(offsets * frequency)
        if (misses := (np.abs(offsets - cells / frequency) > 1.05 * unit).sum()) < fewest:
            best, fewest = float(offsets @ cells / (cells @ cells)), misses
    return best
