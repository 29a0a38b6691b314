"""March a method across an interval, landing exactly on its end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from odeflow.ode.control import Control, step_factor
from odeflow.ode.method import Method, TakeStep
from odeflow.ode.problem import ODE, SolverError, State
from odeflow.ode.statistics import SolveStats
from odeflow.ode.tableaus import as_times

NON_FINITE = "the state is not finite"
NON_FINITE_REMEDY = "check the input, lower optimizer.lr, or raise solver.steps if steps are fixed"


# An accepted step's time and size, and the state that it reached.
Taken = tuple[float, float, State]


@dataclass
class Stepper:
    """One pass over one interval, in either direction.

    Attributes:
        steps: A fixed number of equal steps, or None for error control.
        first_step: The size to try first. Afterwards, the size that would have suited.
    """

    method: Method
    take: TakeStep
    control: Control
    steps: int | None
    max_evaluations: int
    stats: SolveStats
    first_step: float | None = None

    def run(self, ode: ODE, state: State, start: float, end: float) -> State:
        march = self._adaptive if self.steps is None else self._fixed
        places = []
        checks: list[Tensor] = []
        for t, h, reached in march(ode, state, start, end):
            self.stats.accepted += 1
            state = reached
            places.append((t, h))
            checks.extend(part.detach().sum() for part in state)
        # One look at the end spares a synchronisation on every step.
        finite = torch.stack(checks).isfinite().view(len(places), -1).all(1).tolist()
        if not all(finite):
            raise SolverError(NON_FINITE, *places[finite.index(False)], NON_FINITE_REMEDY)
        return state

    def _fixed(self, ode: ODE, state: State, start: float, end: float) -> Iterator[Taken]:
        assert self.steps is not None
        h, slope = (end - start) / self.steps, None
        sizes: list[float] = []
        for index in range(self.steps):
            self._check_budget(t := start + index * h, h)
            rule = self.method.rule(h, sizes)
            state, slope, _, evaluations = self.take(rule, ode, t, h, state, slope, False)
            self.stats.nfe += evaluations
            sizes.append(h)
            yield t, h, state

    def _adaptive(self, ode: ODE, state: State, start: float, end: float) -> Iterator[Taken]:
        pace = self.method.pace
        slope: State | None
        slope = ode.derivative(as_times([start], state[0])[0], state[: len(state) - ode.integrals])
        self.stats.nfe += 1 if self.first_step else 2
        size = self.first_step or self.control.first_step(
            ode, start, end - start, state, slope, pace.order
        )
        t, ratio = start, 0.0
        sizes: list[float] = []
        while t != end:
            # Equal steps to the end cost no more than full ones and a sliver, and err less.
            remaining = math.ceil(abs(end - t) / size * (1 - 1e-9))
            h = (end - t) / remaining
            self._check_budget(t, h)
            if abs(h) < 1e-12 * abs(end - start) or t + h == t:
                raise self._underflow(t, h, ratio)
            step = self.take(self.method.rule(h, sizes), ode, t, h, state, slope, True)
            self.stats.nfe += step.evaluations
            ratio = self.control.ratio(step.error, state, step.state)
            size = abs(h) * step_factor(ratio, pace)
            if not ratio <= 1:
                self.stats.rejected += 1
                continue
            size = max(size, abs(h))
            if t == start:
                self.first_step, size = size, size * pace.ramp
            sizes.append(h)
            yield t, h, step.state
            t, state, slope = end if remaining == 1 else t + h, step.state, step.slope

    def _check_budget(self, t: float, h: float) -> None:
        if self.stats.nfe >= self.max_evaluations:
            raise SolverError(
                f"the budget of {self.max_evaluations} evaluations is spent",
                t,
                h,
                "raise solver.max_evaluations, or loosen solver.rtol and solver.atol; "
                "on a stiff field solver=dopri5 needs fewer than adams, and implicit fewer still",
            )

    @staticmethod
    def _underflow(t: float, h: float, ratio: float) -> SolverError:
        if not math.isfinite(ratio):
            return SolverError(NON_FINITE, t, h, NON_FINITE_REMEDY)
        remedy = "the field is stiff or blows up: loosen solver.rtol, or try solver=implicit"
        return SolverError("the step size underflowed", t, h, remedy)
