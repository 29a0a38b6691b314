"""What torchdiffeq provides: the continuous adjoint and the dopri8 tableau.

Our stepper is registered with it as a method. So the adjoint works with every tableau, lands on
the end time, and has the same budget, counters and errors in both directions.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor
from torchdiffeq import odeint_adjoint
from torchdiffeq._impl.dopri8 import Dopri8Solver
from torchdiffeq._impl.odeint import SOLVERS

from odeflow.ode.control import batch_norm
from odeflow.ode.problem import ODE, SolverError, State
from odeflow.ode.statistics import SolveStats
from odeflow.ode.stepper import Stepper
from odeflow.ode.tableaus import Tableau

FlatDerivative = Callable[[Tensor, Tensor], Tensor]
FlatNorm = Callable[[Tensor], Tensor]
March = Callable[[FlatDerivative, Tensor, FlatNorm, float, float], Tensor]


@cache
def dopri8_tableau() -> Tableau:
    source = Dopri8Solver.tableau
    stages = tuple(tuple(row.tolist()) for row in source.beta)
    weights, error_weights = tuple(source.c_sol.tolist()), tuple(source.c_error.tolist())
    return Tableau(8, stages, weights, error_weights, control_order=8, memory=1)


def adjoint(
    stepper: Stepper, ode: ODE, state: State, start: float, end: float, seminorm: bool
) -> State:
    """Solve now, and solve the adjoint system backwards later (thesis algorithms 2 and 5)."""
    size, norm = len(state), stepper.control.norm
    # torchdiffeq hands its methods a flat state in increasing time, so the direction lives here.
    sign = 1.0 if end > start else -1.0

    def derivative(t: Tensor, parts: State) -> State:
        with torch.autocast(t.device.type, enabled=False):
            slopes = ode.derivative(sign * t, parts[: size - ode.integrals])
        return slopes if sign > 0 else tuple(-slope for slope in slopes)

    def adjoint_norm(parts: State) -> Tensor:
        # The parts are the gradient of time, the state, its adjoint and the parameters' gradients.
        sizes = [norm(parts[1 : 1 + size]), norm(parts[1 + size : 1 + 2 * size])]
        if ode.parameters and not seminorm:
            sizes.append(batch_norm(parts[1 + 2 * size :]))
        return torch.stack(sizes).max()

    def forwards(func: FlatDerivative, y: Tensor, norm: FlatNorm, t0: float, t1: float) -> Tensor:
        stepper.control = stepper.control._replace(norm=lambda parts: norm(parts[0]))
        return _run_flat(stepper, func, y, t0, t1, sign)

    def backwards(func: FlatDerivative, y: Tensor, norm: FlatNorm, t0: float, t1: float) -> Tensor:
        control = stepper.control._replace(norm=lambda parts: norm(parts[0]))
        backward = replace(stepper, control=control, stats=SolveStats(), first_step=None)
        try:
            return _run_flat(backward, func, y, t0, t1, -sign)
        finally:
            stepper.stats.nbe = backward.stats.nfe

    paths = odeint_adjoint(
        derivative,
        state,
        torch.tensor([sign * start, sign * end], dtype=torch.float64, device=state[0].device),
        method="odeflow",
        options={"march": forwards, "norm": norm},
        adjoint_options={"march": backwards, "norm": adjoint_norm},
        adjoint_params=ode.parameters,
    )
    return tuple(path[-1] for path in paths)


def _run_flat(
    stepper: Stepper, func: FlatDerivative, y: Tensor, start: float, end: float, sign: float
) -> Tensor:
    try:
        return stepper.run(ODE(lambda t, parts: (func(t, parts[0]),)), (y,), start, end)[0]
    except SolverError as error:
        raise SolverError(error.cause, sign * error.time, sign * error.step, error.remedy) from None


class _Method:
    """The interface that torchdiffeq expects of a method."""

    def __init__(
        self, func: FlatDerivative, y0: Tensor, march: March, norm: FlatNorm, **_: float
    ) -> None:
        self.func, self.y0, self.march, self.norm = func, y0, march, norm

    @staticmethod
    def valid_callbacks() -> set[str]:
        return set()

    def integrate(self, times: Tensor) -> Tensor:
        return torch.stack([self.y0, self.march(self.func, self.y0, self.norm, *times.tolist())])


SOLVERS["odeflow"] = _Method
