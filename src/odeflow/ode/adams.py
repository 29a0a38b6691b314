"""`solver=adams`: a variable-step Adams method that makes one evaluation for each point it reaches.

Each point is predicted from the last slopes, evaluated, and corrected with its own slope as well.
Four points make a step, which is then an explicit tableau on the earlier slopes. So it is
differentiated and compiled like any other, and its error is checked once for four evaluations.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from odeflow.ode.method import Pace
from odeflow.ode.tableaus import Tableau

POINTS = 4
MEMORY = POINTS + 1
# The formulas on four and on five slopes are averaged. Those on five alone are more accurate, but
# go unstable on the few stiff rows of a large batch.
REACHES = np.array([MEMORY - 1, MEMORY])
EVEN_NODES = np.linspace(0, 1, MEMORY)
# The first points have few slopes behind them, so they lie closer.
FIRST_NODES = np.array([0.0, 0.1, 0.3, 0.6, 1.0])
# The share of the last correction that counts as a step's error. With it a tolerance gives a
# flow about the accuracy that it does under dopri5, or more.
ERROR_SHARE = 0.02
# The first step also errs at its early points, which its last correction shows only faintly.
FIRST_ERROR_SHARE = 0.06
# Three nodes integrate the corrector's quintic exactly.
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(3)


class Adams:
    # The formulas have order 5. Equal steps show 3, since the first point is Euler's.
    order = 3
    adaptive = lagged = True
    # Every change of size stirs up the formulas' spurious modes, so sizes change gently.
    pace = Pace(order=5, gain=0.4, max_factor=2.0, ramp=POINTS * float(np.diff(FIRST_NODES)[-1]))

    def differentiated(self, steps: int) -> int:
        return steps * POINTS + 1

    def rule(self, h: float, earlier: Sequence[float]) -> Tableau:
        if not earlier:
            return _tableau((), tuple(FIRST_NODES))
        nodes = FIRST_NODES if len(earlier) == 1 else EVEN_NODES
        return _tableau(tuple((nodes[:-1] - 1) * (earlier[-1] / h)), tuple(EVEN_NODES))


@lru_cache(maxsize=64)
def _tableau(past: tuple[float, ...], nodes: tuple[float, ...]) -> Tableau:
    """The step over `nodes`, from 0 to 1, with slopes at the times `past` and at 0 in hand."""
    times = np.array([*past, *nodes])
    points = np.arange(len(past) + 1, len(times))
    ages = points[:, None] - np.arange(len(times))
    used = np.stack([ages > 0, ages >= 0]) & (ages <= REACHES[:, None, None, None])
    predictors, correctors = _quadratures(times, times[points - 1], times[points], used).mean(0)
    corrected = correctors.cumsum(0)
    if not past:
        # The first corrections had too few slopes, so each point starts again from 0 with all.
        corrected = _quadratures(times, np.zeros(POINTS), times[points], ages >= 0)
    predicted = np.vstack([np.zeros(len(times)), corrected[:-1]]) + predictors
    error = (ERROR_SHARE if past else FIRST_ERROR_SHARE) * (corrected[-1] - predicted[-1])
    return Tableau(
        Adams.order,
        tuple(tuple(row[:point].tolist()) for row, point in zip(predicted, points, strict=True)),
        tuple(corrected[-1].tolist()),
        tuple(error.tolist()),
        memory=MEMORY,
    )


def _quadratures(
    times: np.ndarray, starts: np.ndarray, ends: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """For each interval, weights that integrate the polynomial through the times `used`."""
    halves = (ends - starts)[:, None] / 2
    places = starts[:, None] + halves * (1 + _GAUSS_NODES)
    is_own = np.eye(len(times), dtype=bool)
    factors = (places[..., None, None] - times) / (times[:, None] - times + is_own)
    lagrange = np.where(used[..., None, None, :] & ~is_own, factors, 1.0).prod(-1)
    return halves * (_GAUSS_WEIGHTS @ lagrange) * used
