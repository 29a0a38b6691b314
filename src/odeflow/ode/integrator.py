"""The part of a model that knows which solver is due."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import nn

from odeflow.errors import InputError, check_positive
from odeflow.ode.compilation import Compilation
from odeflow.ode.problem import ODE, SolverError, State
from odeflow.ode.solver import Solution, Solver

# How many steps to expect of an adaptive solve, before there has been one.
TYPICAL_STEPS = 4


class Integrator(nn.Module):
    """Solves with `solver` in training mode and with `eval_solver` in evaluation mode.

    Every model that solves an ODE is an Integrator or holds one, and callbacks find it by type.
    Its time axis is made of `pieces` intervals, each `end_time` long and each with its own ODE.
    """

    def __init__(
        self,
        solver: Solver | None = None,
        eval_solver: Solver | None = None,
        end_time: float = 1.0,
        pieces: int = 1,
        compile: bool | str = False,
    ) -> None:
        super().__init__()
        check_positive("end_time", end_time)
        self.solver = solver or Solver()
        self.eval_solver = eval_solver or self.solver.tightened()
        self.end_time = float(end_time)
        self.pieces = pieces
        self.first_steps: dict[str, float] = {}
        self.compilation = Compilation(compile)

    def integrate(self, ode: ODE, state: State, piece: int = 0, reverse: bool = False) -> State:
        """Cross one whole piece."""
        solver = self._active_solver
        if not (self.training and solver.warm_start and torch.is_grad_enabled()):
            return self._solve(ode, state, reverse).state
        key = f"{solver.method} {solver.gradient} {piece} {'back' if reverse else 'forth'}"
        solution = self._solve(ode, state, reverse, self.first_steps.get(key))
        if solution.first_step is not None:
            self.first_steps[key] = solution.first_step
        return solution.state

    def states_at(
        self, ode_of_piece: Callable[[int], ODE], state: State, times: Sequence[float]
    ) -> list[State]:
        """The states at `times`, in the order given, of the path that starts at time 0."""
        total = self.pieces * self.end_time
        if not times or not all(0 <= time <= total * (1 + 1e-6) for time in times):
            raise InputError(f"times must be one or more numbers between 0 and {total:g}")
        joints = [piece * self.end_time for piece in range(1, self.pieces)]
        now, reached = 0.0, {}
        for stop in sorted({*times, *(joint for joint in joints if joint < max(times))}):
            piece = sum(joint <= now for joint in joints)
            solver, offset = self._active_solver, piece * self.end_time
            if solver.steps is not None:
                share = (stop - now) / self.end_time
                solver = replace(solver, steps=max(1, math.ceil(solver.steps * share - 1e-4)))
            state = solver.solve(ode_of_piece(piece), state, now - offset, stop - offset).state
            now, reached[stop] = stop, state
        return [reached[time] for time in times]

    def plan(self, solves: float) -> None:
        """Say how long training will be, so that `compile="auto"` can decide at its start."""
        steps = self.pieces * (self.solver.steps or TYPICAL_STEPS)
        self.compilation.planned_evaluations = solves * self.solver.scheme.differentiated(steps)

    def _solve(
        self, ode: ODE, state: State, reverse: bool, first_step: float | None = None
    ) -> Solution:
        span = (self.end_time, 0.0) if reverse else (0.0, self.end_time)
        solver, compiled = self._active_solver, self.compilation.is_due(ode, state)
        if self.pieces > 1:
            solver = replace(solver, memory_gb=solver.memory_gb / self.pieces)
        try:
            solution = solver.solve(ode, state, *span, first_step, compiled=compiled)
        except SolverError as error:
            if not self.training:
                error.remedy = re.sub(r"\bsolver(?=[.=])", "eval_solver", error.remedy)
            raise
        self.compilation.count(ode, state, solution.stats.nfe)
        return solution

    @property
    def _active_solver(self) -> Solver:
        return self.solver if self.training else self.eval_solver


def find_integrators(model: nn.Module) -> list[Integrator]:
    return [module for module in model.modules() if isinstance(module, Integrator)]


@contextmanager
def solving_with(model: nn.Module, solver: Solver) -> Iterator[None]:
    """Make the model use this solver, in either mode and with no warm start, inside the block."""
    saved = [(module, module.solver, module.eval_solver) for module in find_integrators(model)]
    for module, _, _ in saved:
        module.solver = module.eval_solver = replace(solver, warm_start=False)
    try:
        yield
    finally:
        for module, training_solver, eval_solver in saved:
            module.solver, module.eval_solver = training_solver, eval_solver
