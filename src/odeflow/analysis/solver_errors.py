"""Measure what a solver gets wrong about a trained model, of any family."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from odeflow.data.splits import Rows
from odeflow.flows.cnf import CNF
from odeflow.models.density import DensityModel
from odeflow.models.model import Model
from odeflow.ode import (
    ODE,
    Solution,
    Solver,
    SolverError,
    SolveStats,
    State,
    find_integrators,
    record_solves,
    solving_with,
)
from odeflow.randomness import seeded

MASS_POINTS = {1: 2_000, 2: 80}


class Problem(NamedTuple):
    ode: ODE
    state: State
    start: float
    end: float


class Trial(NamedTuple):
    """How far a solver moves the figure, and at what cost for each solve."""

    solver: Solver
    nfe: float
    error: float


@dataclass(frozen=True)
class _Listener(Solver):
    """A solver that also keeps the problems that it is given."""

    problems: list[Problem] = field(default_factory=list)

    def solve(
        self, ode: ODE, state: State, start: float, end: float, *rest: Any, **options: Any
    ) -> Solution:
        self.problems.append(Problem(ode, state, start, end))
        return super().solve(ode, state, start, end, *rest, **options)


@torch.no_grad()
def losses_under(model: Model, rows: Rows, solver: Solver) -> Tensor:
    """Each row's loss. The noise is the same under every solver."""
    with seeded(0), solving_with(model, solver):
        return model.losses(*rows).double()


def problems_of(model: Model, rows: Rows, solver: Solver, estimate: bool = False) -> list[Problem]:
    """The ODEs that the model solves for these rows, with the exact or the estimated trace."""
    listener = _Listener(**asdict(solver))
    flows = {flow: flow.trace for flow in find_integrators(model) if isinstance(flow, CNF)}
    try:
        for flow in flows if estimate else ():
            flow.training, flow.trace = True, "hutchinson"
        losses_under(model, rows, listener)
    finally:
        for flow, trace in flows.items():
            flow.training, flow.trace = False, trace
    return listener.problems


def log_det_gaps(problems: list[Problem], solver: Solver) -> Tensor:
    """For each row, the integrated trace less the true log-determinant of the solver's own map.

    Section 4.3 of the thesis shows that these differ, and a model can learn to widen the gap.
    """
    gaps = []
    for ode, (x, *integrals), start, end in problems:
        x = x.detach().requires_grad_()
        state = (x, *map(torch.zeros_like, integrals))
        z, *traces = replace(solver, gradient="backprop").solve(ode, state, start, end).state
        lines = [torch.autograd.grad(axis.sum(), x, retain_graph=True)[0] for axis in z.T]
        true = torch.linalg.slogdet(torch.stack(lines, 1).double()).logabsdet
        gaps.append((traces[0].detach() if traces else 0) - true)
    return torch.stack(gaps).sum(0)


@torch.no_grad()
def round_trip_error(problems: list[Problem], solver: Solver) -> float:
    """How far solving forwards and then back lands from the start, relative to its size."""
    errors = []
    for ode, state, start, end in problems:
        back = solver.solve(ode, solver.solve(ode, state, start, end).state, end, start).state
        errors.append(float((back[0] - state[0]).norm() / state[0].norm()))
    return max(errors)


def adjoint_error(model: Model, rows: Rows, solver: Solver) -> float:
    """The relative distance from the adjoint's gradient to backpropagation's (thesis, 3.2.3)."""
    gradients = []
    for method in ("adjoint", "checkpoint"):
        with seeded(0), solving_with(model, replace(solver, gradient=method)):
            loss = model.losses(*rows).mean()
        parts = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        gradients.append(torch.cat([part.flatten() for part in parts]))
    return float((gradients[0] - gradients[1]).norm() / gradients[1].norm())


@torch.no_grad()
def total_mass(model: DensityModel, rows: Rows, solver: Solver) -> float:
    """The flow's density summed over a grid around the rows, given the first row's context."""
    with seeded(0):
        z, context, _ = model.to_flow(*rows)
    margin, points = 0.3 * (z.amax(0) - z.amin(0)), MASS_POINTS[z.shape[1]]
    ends = zip((z.amin(0) - margin).tolist(), (z.amax(0) + margin).tolist(), strict=True)
    axes = [torch.linspace(low, high, points).to(z) for low, high in ends]
    grid = torch.cartesian_prod(*axes).reshape(-1, len(axes))
    given = None if context is None else context[:1]
    with solving_with(model, solver):
        log_probs = model.in_chunks(lambda z: model.flow.log_prob(z, given), 1024, grid)
    return float(log_probs.exp().sum()) * math.prod(float(axis[1] - axis[0]) for axis in axes)


def search_solvers(
    model: Model, rows: Rows, figure: float, allowed: float
) -> tuple[Trial | None, list[Trial]]:
    """The cheapest solver that keeps the figure within `allowed`, and all that were tried.

    A setting counts only if the next tighter one passes too, since errors can cancel by luck.
    """
    best: Trial | None = None
    trials: list[Trial] = []
    for ladder in _ladders():
        previous = None
        for solver in ladder:
            try:
                with record_solves() as solves:
                    error = abs(float(losses_under(model, rows, solver).mean()) - figure)
            except SolverError:
                continue
            trials.append(trial := Trial(solver, SolveStats.total(solves).nfe / len(solves), error))
            if previous and error <= allowed:
                best = min(best or previous, previous, key=lambda found: found.nfe)
                break
            previous = trial if error <= allowed else None
            if best and trial.nfe >= best.nfe:
                break
    return best, trials


def _ladders() -> Iterator[list[Solver]]:
    for method in ("adams", "dopri5", "tsit5", "bosh3", "ah2"):
        yield [Solver(method, 10.0**-digits, 10.0**-digits) for digits in range(1, 7)]
    for method in ("rk4", "midpoint", "euler"):
        yield [Solver(method, steps=2**power) for power in range(8)]
