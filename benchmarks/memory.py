"""Peak memory of one training step against the solver's number of steps (Linux).

The field has POWER's shape, 6-60-60-60-6 on 10,000 rows, and takes fixed dopri5 steps.
"""

from speed import isolated, peak_megabytes, solve
from speed_cases import CASES
from tables import print_header, print_row

from odeflow.ode.solver import GRADIENTS

STEPS = (4, 16, 64)


def peak(gradient: str, steps: int) -> float:
    case = CASES["power"]
    call = case.ours(case.field(), method="dopri5", gradient=gradient, steps=steps)
    solve(call, "power", case.tolerance, 0)
    return peak_megabytes()


if __name__ == "__main__":
    print_header("`gradient=`", *(f"{steps} steps, MB" for steps in STEPS))
    for gradient in GRADIENTS:
        print_row(gradient, *(f"{isolated(peak, gradient, steps):,.0f}" for steps in STEPS))
