import math

import numpy as np
import pytest
import torch

from odeflow import CNF, MLPField, Solver, record_solves
from odeflow.ode import ODE
from odeflow.ode.adams import Adams

pytestmark = pytest.mark.usefixtures("float64")


def test_even_steps_use_the_mean_of_the_textbook_formulas():
    rule = Adams().rule(1.0, [1.0, 1.0])
    bashforth_4 = np.array([0, -9, 37, -59, 55]) / 24
    bashforth_5 = np.array([251, -1274, 2616, -2774, 1901]) / 720
    np.testing.assert_allclose(4 * np.array(rule.stages[0]), (bashforth_4 + bashforth_5) / 2)
    moulton_5 = np.array([0, -19, 106, -264, 646, 251]) / 720
    moulton_6 = np.array([27, -173, 482, -798, 1427, 475]) / 1440
    four_points = np.convolve((moulton_5 + moulton_6) / 2, np.ones(4))
    np.testing.assert_allclose(4 * np.array(rule.weights), four_points)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sizes", [(0.2, 0.5), (0.3, 0.1, 0.17), (0.1, 0.4, 0.08)])
def test_a_quartic_is_integrated_exactly_at_any_sizes(sizes, sign):
    ode, t = ODE(lambda t, state: (5 * t.expand(1) ** 4,)), 0.0
    sizes, slope = [sign * size for size in sizes], None
    for index, h in enumerate(sizes):
        rule = Adams().rule(h, sizes[:index])
        (gain,), slope, *_ = rule.step(ode, t, h, (torch.zeros(1),), slope, True)
        assert float(gain) == pytest.approx((t + h) ** 5 - t**5, rel=1e-9)
        t += h


@pytest.mark.parametrize("tolerance", [1e-4, 1e-6, 1e-8])
def test_the_error_stays_in_proportion_to_the_tolerance_under_a_warm_start(tolerance):
    ode, first_step = ODE(lambda t, state: (3 * t**2 * state[0],)), None
    for _ in range(12):
        solver = Solver("adams", tolerance, tolerance)
        (end,), _, first_step = solver.solve(ode, (torch.ones(1),), 0, 1, first_step)
        assert float(end) == pytest.approx(math.e, rel=30 * tolerance)


def test_under_error_control_it_has_order_five():
    def solve(tolerance):
        ode = ODE(lambda t, state: (torch.cos(3 * t) * state[0],))
        solution = Solver("adams", tolerance, tolerance).solve(ode, (torch.ones(1),), 0, 10)
        return solution.stats.nfe, abs(float(solution.state[0]) - math.exp(math.sin(30) / 3))

    counts, errors = np.log([solve(10.0**-digits) for digits in range(5, 12)]).T
    assert -np.polyfit(counts, errors, 1)[0] > 4.5


def test_on_a_curved_flow_it_reaches_dopri5s_accuracy_with_fewer_evaluations():
    field, x = MLPField(4, (32, 32)), torch.randn(64, 4)
    for block in field.blocks:
        block.weight.data *= 8

    def solve(method, tolerance):
        with torch.no_grad(), record_solves() as solves:
            return CNF(field, Solver(method, tolerance, tolerance)).log_prob(x), solves[0].nfe

    truth, _ = solve("dopri8", 1e-11)
    (ours, our_count), (theirs, their_count) = solve("adams", 1e-6), solve("dopri5", 1e-6)
    assert (ours - truth).norm() < (theirs - truth).norm()
    assert our_count < 0.8 * their_count
