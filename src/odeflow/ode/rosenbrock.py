"""`solver=implicit`: the L-stable, third-order Rosenbrock-W method ROS34PW2.

Source: Rang and Angermann, "New Rosenbrock W-Methods of Order 3 for Partial Differential Algebraic
Equations of Index 1".

A W-method keeps its order with any approximation of the Jacobian. So each row's Jacobian can come
from finite differences, cover the first state tensor only, and count as a constant in the backward
pass. Every stage is then one linear solve, with no Newton iteration that could fail.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from odeflow.errors import InputError
from odeflow.ode.method import Pace, Step
from odeflow.ode.problem import ODE, State
from odeflow.ode.tableaus import advance, as_times

MAX_DIM = 512
GAMMA = 0.435866521508459
STAGES = ((), (0.87173304301691801,), (0.84457060015369423, -0.11299064236484185), (0.0, 0.0, 1.0))
COUPLINGS = (
    (),
    (-0.87173304301691801,),
    (-0.90338057013044082, 0.054180672388095326),
    (0.24212380706095346, -1.2232505839045147, 0.54526025533510214),
)
WEIGHTS = (0.24212380706095346, -1.2232505839045147, 1.5452602553351020, GAMMA)
EMBEDDED = (0.37810903145369372, -0.096042292212423178, 0.5, GAMMA / 2)
ERROR_WEIGHTS = tuple(full - embedded for full, embedded in zip(WEIGHTS, EMBEDDED, strict=True))


class Rosenbrock:
    """A step costs 4 evaluations for its stages, and dim + 1 for the Jacobian."""

    order = 3
    pace = Pace(order)
    adaptive = True
    lagged = False

    def differentiated(self, steps: int) -> int:
        return steps * len(WEIGHTS)

    def rule(self, h: float, earlier: Sequence[float]) -> "Rosenbrock":
        return self

    def step(
        self, ode: ODE, t: float, h: float, state: State, slope: State | None, estimate: bool
    ) -> Step:
        moving, y = state[: len(state) - ode.integrals], state[0]
        times = as_times([t + h * sum(stage) for stage in STAGES], y)
        first = slope or ode.derivative(times[0], moving)
        jacobian, time_slope = _differences(ode, t, h, moving, first[0])
        identity = torch.eye(jacobian.shape[1], dtype=y.dtype, device=y.device)
        factors, pivots, _ = torch.linalg.lu_factor_ex(identity - h * GAMMA * jacobian)
        slopes: list[State] = []
        for time, stage, coupling in zip(times, STAGES, COUPLINGS, strict=True):
            rates = ode.derivative(time, advance(moving, h, stage, slopes)) if stage else first
            (earlier,) = advance((torch.zeros_like(y),), h, coupling, slopes)
            driven = rates[0] + h * (GAMMA + sum(coupling)) * time_slope
            right = _as_columns(driven) + jacobian @ _as_columns(earlier)
            slopes.append((torch.linalg.lu_solve(factors, pivots, right).view_as(y), *rates[1:]))
        with torch.no_grad():
            error = advance(tuple(map(torch.zeros_like, state)), h, ERROR_WEIGHTS, slopes)
        evaluations = len(STAGES) - bool(slope) + jacobian.shape[1] + 1
        return Step(advance(state, h, WEIGHTS, slopes), None, error, evaluations)


def _as_columns(rows: Tensor) -> Tensor:
    return rows.reshape(len(rows), -1, 1)


@torch.no_grad()
def _differences(ode: ODE, t: float, h: float, moving: State, slope: Tensor) -> State:
    """Each row's (dim, dim) Jacobian, and the slope's derivative in time."""
    y, nudge = moving[0], torch.finfo(moving[0].dtype).eps ** 0.5
    flat = _as_columns(y)
    if flat.shape[1] > MAX_DIM:
        raise InputError(
            f"solver=implicit takes rows of at most {MAX_DIM} values; got {flat.shape[1]}"
        )
    now, later = as_times([t, t + nudge * (1 + abs(t)) * (1 if h > 0 else -1)], y)
    motion, columns = ode.motion or ode.derivative, []
    for axis in range(flat.shape[1]):
        moved = flat.clone()
        moved[:, axis] += nudge * (1 + flat[:, axis].abs())
        changed = motion(now, (moved.view(y.shape), *moving[1:]))[0]
        columns.append(_as_columns(changed - slope) / (moved - flat)[:, axis, None])
    time_slope = (motion(later, moving)[0] - slope) / (later - now)
    return torch.cat(columns, 2), time_slope
