"""The implicit solver against explicit ones on dy/dt = -k (y - cos t) - sin t."""

import math

import torch
from tables import print_header, print_row

import odeflow

TOLERANCE = 1e-4
METHODS = ("dopri5", "adams", "implicit")


def solve(method: str, stiffness: float) -> tuple[int, str]:
    """NFE and the error at t = 1. From y(0) = 2, the solution is cos t + exp(-k t)."""
    ode = odeflow.ODE(lambda t, state: (-stiffness * (state[0] - t.cos()) - t.sin(),))
    solver = odeflow.Solver(method, TOLERANCE, TOLERANCE, max_evaluations=200_000)
    (y,), stats, _ = solver.solve(ode, (torch.full((1, 1), 2.0, dtype=torch.float64),), 0.0, 1.0)
    return stats.nfe, f"{abs(y.item() - math.cos(1) - math.exp(-stiffness)):.0e}"


if __name__ == "__main__":
    print_header("k", *(cell for method in METHODS for cell in (f"{method} NFE", "Error")))
    for k in (10, 1_000, 10_000):
        print_row(f"{k:,}", *(cell for method in METHODS for cell in solve(method, k)))
