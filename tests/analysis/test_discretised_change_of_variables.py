"""Section 4.3 of the thesis."""

import math

import pytest
import torch

from odeflow import CNF, MLPField, Solver
from odeflow.analysis.solver_errors import Problem, log_det_gaps
from odeflow.flows.traces import Integrands, flow_slopes
from odeflow.ode import ODE

pytestmark = pytest.mark.usefixtures("float64")


def test_one_euler_step_on_a_normal_loses_mass_as_derived():
    class Stretch(torch.nn.Module):
        def forward(self, t, z):
            return 0.3 + 0.8 * z

    z = torch.linspace(-8, 8, 2001)[:, None]
    moved = CNF(Stretch(), Solver("euler", steps=1), end_time=0.5).transform(z)
    density = (torch.distributions.Normal(0, 1).log_prob(z[:, 0]) - moved.log_det).exp()
    assert torch.trapezoid(density, moved.points[:, 0]).item() == pytest.approx(
        1.4 * math.exp(-0.4)
    )


@pytest.mark.parametrize(
    ("method", "exact", "order"),
    [("euler", True, 2), ("midpoint", True, 3), ("euler", False, 1), ("midpoint", False, 1)],
)
def test_the_order_of_one_steps_gap(method, exact, order):
    field, x = MLPField(3, (8,)), torch.randn(16, 3)
    integrands = Integrands(exact, None if exact else torch.randn(16, 3))
    ode = ODE(lambda t, state: flow_slopes(field, t, state[0], None, integrands), integrals=1)
    coarse, fine = (
        log_det_gaps([Problem(ode, (x, torch.zeros(16)), 0, h)], Solver(method, steps=1)).norm()
        for h in (0.02, 0.01)
    )
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.1)
