"""The one seam through which every model solves its ODE."""

from odeflow.ode.integrator import Integrator, find_integrators, solving_with
from odeflow.ode.problem import ODE, SolverError, State
from odeflow.ode.solver import Solution, Solver
from odeflow.ode.statistics import SolveStats, record_solves

__all__ = [
    "ODE",
    "Integrator",
    "Solution",
    "SolveStats",
    "Solver",
    "SolverError",
    "State",
    "find_integrators",
    "record_solves",
    "solving_with",
]
