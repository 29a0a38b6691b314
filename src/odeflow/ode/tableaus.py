"""Explicit methods as data, and the one step that runs them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from odeflow.ode.method import Pace, Step
from odeflow.ode.problem import ODE, State

# A compiled step gets its time and size as tensors, and its weights too if they vary.
Time = float | Tensor
Weights = tuple[Time, ...]


@dataclass(frozen=True)
class Tableau:
    """A Butcher tableau.

    Attributes:
        order: The order of the solution.
        stages: For each stage after the first, its weights on the earlier slopes.
        weights: The solution's weights.
        error_weights: The solution's weights less those of the embedded one; empty if none.
        control_order: The step size follows the error to the power -1 / control_order.
        memory: How many of the last slopes serve as the next step's first.
    """

    order: int
    stages: tuple[Weights, ...]
    weights: Weights
    error_weights: Weights = ()
    control_order: int = 0
    memory: int = 0

    @property
    def adaptive(self) -> bool:
        return len(self.error_weights) > 0

    @property
    def lagged(self) -> bool:
        """Whether the reused slope was taken elsewhere than at the new state, as in ah2."""
        return self.memory > 0 and not _is_zero(self.weights[-1])

    @property
    def pace(self) -> Pace:
        return Pace(self.control_order)

    def rule(self, h: float, earlier: Sequence[float]) -> "Tableau":
        return self

    def differentiated(self, steps: int) -> int:
        used = len(self.weights) - self.memory
        return steps * used + self.lagged

    def step(
        self, ode: ODE, t: Time, h: Time, state: State, slope: State | None, estimate: bool
    ) -> Step:
        """Advance by h. Without `estimate`, the stage that only the error needs is skipped."""
        moving = state[: len(state) - ode.integrals]
        nodes = [*([] if slope else [0.0]), *map(sum, self.stages)]
        times = list(ode.moments(as_times([t + h * node for node in nodes], state[0])))
        known, size = slope or ode.derivative(times.pop(0), moving), len(state)
        slopes = [known[index : index + size] for index in range(0, len(known), size)]
        given = 0 if slope is None else len(slopes)
        ends_on_state, motion = self.memory and not self.lagged, ode.motion or ode.derivative
        for time, row in zip(times, self.stages[: -1 if ends_on_state else None], strict=False):
            derivative = ode.derivative if self._weighs(len(slopes)) else motion
            slopes.append(derivative(time, advance(moving, h, row, slopes)))
        new_state = advance(state, h, self.weights, slopes)
        if not estimate:
            kept = self._kept(slopes) if self.lagged else None
            return Step(new_state, kept, (), len(slopes) - given)
        if ends_on_state:
            slopes.append(ode.derivative(times[-1], new_state[: len(moving)]))
        with torch.no_grad():
            zeros = tuple(torch.zeros_like(part) for part in state)
            error = advance(zeros, h, self.error_weights, slopes)
        return Step(new_state, self._kept(slopes), error, len(slopes) - given)

    def _kept(self, slopes: list[State]) -> State | None:
        return sum(slopes[-self.memory :], ()) if self.memory else None

    def _weighs(self, stage: int) -> bool:
        """Whether the result uses this slope. If only later stages do, it needs no integrands."""
        is_in_error = self.adaptive and not _is_zero(self.error_weights[stage])
        return is_in_error or not _is_zero(self.weights[stage])


def _is_zero(weight: Time) -> bool:
    return not isinstance(weight, Tensor) and weight == 0


def as_times(times: Sequence[Any], like: Tensor) -> Tensor:
    """Numbers on the state's device. `new_tensor` would wait for a GPU to finish its queue."""
    is_compiled = isinstance(times[0], Tensor)
    gathered = torch.stack(list(times)) if is_compiled else torch.tensor(times, dtype=like.dtype)
    return gathered.to(like, non_blocking=True)


def advance(state: State, h: Time, weights: Weights, slopes: Sequence[State]) -> State:
    """state + h * the weighted sum of the slopes."""
    advanced: list[Tensor] = []
    for index, part in enumerate(state):
        for weight, slope in zip(weights, slopes, strict=False):
            if _is_zero(weight):
                continue
            if isinstance(size := h * weight, Tensor):
                part = part + size.to(part.dtype) * slope[index].to(part.dtype)
            else:
                part = part.add(slope[index], alpha=size)
        advanced.append(part)
    return tuple(advanced)


def _embedded_pair(order: int, stages: tuple[Weights, ...], error_weights: Weights) -> Tableau:
    """A first-same-as-last pair: its last stage is evaluated at the solution."""
    return Tableau(order, stages, (*stages[-1], 0.0), error_weights, order, memory=1)


# fmt: off
TABLEAUS = {
    "euler": Tableau(1, (), (1.0,)),
    "midpoint": Tableau(2, ((1 / 2,),), (0.0, 1.0)),
    "rk4": Tableau(4, ((1 / 2,), (0.0, 1 / 2), (0.0, 0.0, 1.0)), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
    # As the thesis ran it: the slope at the Euler point is reused, under dopri5's controller.
    "ah2": Tableau(2, ((1.0,),), (1 / 2, 1 / 2), (1 / 2, -1 / 2), 5, memory=1),
    "bosh3": _embedded_pair(
        3,
        ((1 / 2,), (0.0, 3 / 4), (2 / 9, 1 / 3, 4 / 9)),
        (2 / 9 - 7 / 24, 1 / 3 - 1 / 4, 4 / 9 - 1 / 3, -1 / 8),
    ),
    "tsit5": _embedded_pair(
        5,
        (
            (0.161,),
            (-0.008480655492356989, 0.335480655492357),
            (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
            (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
            (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
             -0.028269050394068383),
            (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742,
             -3.290069515436081, 2.324710524099774),
        ),
        (-0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995,
         -0.1447110071732629, 0.5823571654525552, -0.45808210592918697, 1 / 66),
    ),
    # With Shampine's error weights, two thirds of Dormand and Prince's. torchdiffeq uses the
    # same, so a tolerance means here what it meant in the thesis.
    "dopri5": _embedded_pair(
        5,
        (
            (1 / 5,),
            (3 / 40, 9 / 40),
            (44 / 45, -56 / 15, 32 / 9),
            (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
            (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
            (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
        ),
        (71 / 86400, 0.0, -142 / 50085, 71 / 2880, -5751 / 169600, 44 / 1575, -1 / 60),
    ),
}
# fmt: on
