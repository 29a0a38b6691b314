"""Error norms and step-size rules (Hairer, Norsett and Wanner, section II.4)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from odeflow.ode.method import Pace
from odeflow.ode.problem import ODE, State
from odeflow.ode.tableaus import as_times

Norm = Callable[[State], Tensor]

SAFETY = 0.9
MIN_FACTOR = 0.2


def batch_norm(state: State) -> Tensor:
    """The largest of the tensors' root mean squares."""
    sizes = [torch.linalg.vector_norm(part) / math.sqrt(part.numel() or 1) for part in state]
    return torch.stack(sizes).max()


def row_norm(state: State) -> Tensor:
    """The largest root mean square of any one row, so that easy rows cannot hide a hard one."""
    rows = [part.reshape(len(part) if part.ndim else 1, -1) for part in state]
    return torch.stack([part.square().mean(1).max() for part in rows]).max().sqrt()


NORMS: dict[str, Norm] = {"batch": batch_norm, "row": row_norm}


class Control(NamedTuple):
    """How one solve measures its error."""

    rtol: float
    atol: float
    norm: Norm

    @torch.no_grad()
    def ratio(self, error: State, before: State, after: State) -> float:
        """The error over the tolerance. This is an adaptive step's only host synchronisation."""
        scaled = tuple(
            part / torch.maximum(old.abs(), new.abs()).mul_(self.rtol).add_(self.atol)
            for part, old, new in zip(error, before, after, strict=False)
        )
        return float(self.norm(scaled))

    @torch.no_grad()
    def first_step(
        self, ode: ODE, t: float, span: float, state: State, slope: State, order: int
    ) -> float:
        """A first step's size, from one probing evaluation inside the interval."""
        size, speed = self.ratio(state, state, state), self.ratio(slope, state, state)
        probe = 0.01 * size / speed if size > 1e-5 and 1e-5 < speed < math.inf else 1e-6
        probe = math.copysign(min(probe, abs(span)), span)
        moving = state[: len(state) - ode.integrals]
        moved = tuple(part + probe * rate for part, rate in zip(moving, slope, strict=False))
        later = ode.derivative(as_times([t + probe], state[0])[0], moved)
        change = tuple(new - old for new, old in zip(later, slope, strict=True))
        roughness = max(speed, self.ratio(change, state, state) / abs(probe))
        if not 1e-15 < roughness < math.inf:
            # A field at rest, as one that starts at zero is, gives no scale: let the error decide.
            return abs(span)
        return min(
            100 * abs(probe) if speed > 1e-5 else math.inf, (0.01 / roughness) ** (1 / order)
        )


def step_factor(ratio: float, pace: Pace) -> float:
    """What to multiply a step by, after an error of `ratio` times the tolerance."""
    if not math.isfinite(ratio):
        return MIN_FACTOR
    factor = SAFETY * max(ratio, 1e-30) ** (-pace.gain / pace.order)
    return min(pace.max_factor, max(MIN_FACTOR, factor))
