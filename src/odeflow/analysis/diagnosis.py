"""Can a model's numbers be trusted? docs/diagnose.md explains each check and its limit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from odeflow.analysis import solver_errors
from odeflow.analysis.solver_errors import Trial
from odeflow.data.splits import Rows
from odeflow.flows.cnf import CNF
from odeflow.models.density import DensityModel
from odeflow.models.model import Model
from odeflow.ode import Solver, SolverError, find_integrators

FIGURE_LIMIT = 0.05
LOG_DET_LIMIT = 0.1
ROUND_TRIP_LIMIT = 0.05
MASS_LIMIT = 0.02
ADJOINT_LIMIT = 0.1
CHEAP_SOLVER_ERROR = 0.01
ROWS, IMAGES, JACOBIAN_ROWS = 256, 32, 32


class Check(NamedTuple):
    """A measurement, and the size above which it is a problem; None if it only informs."""

    name: str
    value: float
    limit: float | None = None

    @property
    def failed(self) -> bool:
        return self.limit is not None and not abs(self.value) <= self.limit


@dataclass
class Diagnosis:
    checks: list[Check]
    row_gaps: Tensor
    cheapest: Trial | None
    trials: list[Trial]

    @property
    def problems(self) -> list[Check]:
        return [check for check in self.checks if check.failed]


def diagnose(model: Model, rows: Rows, trained_with: Solver | None) -> Diagnosis:
    """Check a model in evaluation mode on held-out rows.

    Args:
        trained_with: The training solver. Without one, as after flow matching, the evaluation
            solver is what could mislead, and it is checked instead.
    """
    rows = rows.take(slice(ROWS if rows.x.ndim == 2 else IMAGES)).to(model.device)
    few, integrator = rows.take(slice(JACOBIAN_ROWS)), find_integrators(model)[0]
    evaluator = integrator.eval_solver
    solver = trained_with or evaluator
    rtol, atol = (min(1e-4, tolerance / 10) for tolerance in (evaluator.rtol, evaluator.atol))
    reference = replace(evaluator.tightened(), rtol=rtol, atol=atol)
    true = solver_errors.losses_under(model, rows, reference)
    checks: list[Check] = []

    def check(name: str, limit: float | None, measure: Callable[[], float | Tensor]) -> None:
        try:
            checks.append(Check(name, float(measure()), limit))
        except SolverError:
            checks.append(Check(name, math.inf, limit))

    row_gaps = true - solver_errors.losses_under(model, rows, solver)
    if trained_with:
        check("figure flattered by the training solver (nats)", FIGURE_LIMIT, row_gaps.mean)
    reported = solver_errors.losses_under(model, rows, evaluator)
    check("figure flattered by the evaluation solver (nats)", FIGURE_LIMIT, (true - reported).mean)
    problems = solver_errors.problems_of(model, few, solver)
    if isinstance(integrator, CNF):
        estimated = solver_errors.problems_of(model, few, solver, estimate=True)
        for kind, limit, solved in (
            ("exact", LOG_DET_LIMIT, problems),
            ("estimated", None, estimated),
        ):
            gaps = solver_errors.log_det_gaps(solved, solver)
            check(f"log-determinant gap, {kind} trace (nats)", limit, gaps.abs().mean)
    is_adjoint = solver.gradient == "adjoint"
    # Only sampling from a density and the adjoint ever solve backwards.
    limit = ROUND_TRIP_LIMIT if is_adjoint or isinstance(model, DensityModel) else None
    check(
        "forward-then-back error (relative)",
        limit,
        lambda: solver_errors.round_trip_error(problems, solver),
    )
    if isinstance(model, DensityModel) and model.transform.dim in solver_errors.MASS_POINTS:
        # The grid has an error of its own, which is the same under both solvers.
        tight = solver_errors.total_mass(model, rows, replace(reference, norm="batch"))
        checks.append(Check("total mass, tight solver", tight))
        excess = lambda: solver_errors.total_mass(model, rows, solver) - tight  # noqa: E731
        check("mass added by the solver", MASS_LIMIT, excess)
    if solver.method != "implicit":
        limit = ADJOINT_LIMIT if is_adjoint else None
        name = "adjoint gradient against backpropagation (relative)"
        check(name, limit, lambda: solver_errors.adjoint_error(model, few, solver))
    search = solver_errors.search_solvers(model, rows, float(true.mean()), CHEAP_SOLVER_ERROR)
    return Diagnosis(checks, row_gaps.cpu(), *search)
