import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from torchdiffeq import odeint

from odeflow.ode import ODE, Solver
from odeflow.ode.solver import METHODS

pytestmark = pytest.mark.usefixtures("float64")
ADAPTIVE = [method for method in METHODS if Solver(method).adaptive]
ORDERS = {"euler": 1, "midpoint": 2, "ah2": 2, "bosh3": 3, "implicit": 3, "rk4": 4}
ORDERS |= {"tsit5": 5, "dopri5": 5, "dopri8": 8, "adams": 3}


def pendulum(t, y):
    return torch.stack([y[..., 1], torch.cos(2 * t) - 4 * y[..., 0].sin()], -1)


def solve(solver, function, y, start=0.0, end=1.0):
    return solver.solve(ODE(lambda t, state: (function(t, state[0]),)), (y,), start, end)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_has_its_order(method):
    y = torch.tensor([[1.0, 0.5]])
    exact = solve_ivp(
        lambda t, y: pendulum(torch.tensor(t), torch.tensor(y)),
        (0, 2),
        y[0],
        "DOP853",
        rtol=3e-14,
        atol=1e-15,
    )
    truth = torch.tensor(exact.y.T)
    steps = 6 if method == "dopri8" else 64
    coarse, fine = (
        (solve(Solver(method, steps=n), pendulum, y, end=2.0).state[0] - truth[-1]).norm()
        for n in (steps, 2 * steps)
    )
    assert math.log2(coarse / fine) == pytest.approx(ORDERS[method], abs=0.1 * ORDERS[method])


@pytest.mark.parametrize("end", [0.7, -0.7])
@pytest.mark.parametrize("method", ADAPTIVE)
def test_a_linear_field_gives_the_matrix_exponential(method, end):
    matrix, y = torch.randn(4, 4), torch.randn(5, 4)
    result = solve(Solver(method, 1e-6, 1e-6), lambda t, y: y @ matrix, y, end=end).state[0]
    torch.testing.assert_close(result, y @ torch.matrix_exp(end * matrix), rtol=1e-4, atol=1e-4)


def test_ah2_steps_as_torchdiffeqs_adaptive_heun():
    y, grid = torch.tensor([[1.0, 0.5]]), torch.linspace(0, 1, 9)
    options = {"step_t": grid[1:], "first_step": 1.0}
    theirs = odeint(pendulum, y, grid[[0, -1]], rtol=1e3, method="adaptive_heun", options=options)
    torch.testing.assert_close(solve(Solver("ah2", steps=8), pendulum, y).state[0], theirs[-1])


@pytest.mark.parametrize("method", ADAPTIVE)
def test_the_field_is_never_asked_outside_the_interval(method):
    times = []
    solve(
        Solver(method, 1e-2, 1e-2),
        lambda t, y: times.append(float(t)) or 1e-4 * y,
        torch.ones(1, 1),
        end=0.3,
    )
    assert min(times) == 0
    assert max(times) == pytest.approx(0.3, abs=1e-12)


def test_the_row_norm_protects_one_hard_row_among_easy_ones():
    speed = torch.cat([torch.full((1, 1), 30.0), torch.zeros(1023, 1)])

    def error(norm):
        solver = Solver("bosh3", 1e-4, 1e-4, norm=norm)
        end = solve(solver, lambda t, y: torch.cos(speed * t) * y, torch.ones(1024, 1)).state[0]
        return abs(end[0] - math.exp(math.sin(30) / 30))

    assert error("row") < error("batch") / 5


def test_the_implicit_method_solves_a_stiff_problem_ten_times_cheaper():
    def robertson(t, y):
        a, b, c = y.unbind(-1)
        made, used = 0.04 * a - 1e4 * b * c, 3e7 * b * b
        return torch.stack([-made, made - used, used], -1)

    y = torch.tensor([[1.0, 0.0, 0.0]])
    truth = solve_ivp(
        lambda t, y: robertson(t, torch.tensor(y)), (0, 2), y[0], "Radau", rtol=1e-9, atol=1e-12
    )
    implicit, explicit = (
        solve(Solver(m, 1e-4, 1e-7, max_evaluations=50_000), robertson, y, end=2.0)
        for m in ("implicit", "dopri5")
    )
    torch.testing.assert_close(
        implicit.state[0][0], torch.tensor(truth.y[:, -1]), rtol=1e-3, atol=1e-7
    )
    assert explicit.stats.nfe > 10 * implicit.stats.nfe


def test_the_implicit_method_is_l_stable():
    end = solve(Solver("implicit", steps=1), lambda t, y: -1e6 * y, torch.ones(1, 1)).state[0]
    assert abs(end) < 1e-4


def test_a_tolerance_may_come_from_numpy():
    tolerance = np.logspace(-6, -3, 4)[0]
    end = solve(Solver(rtol=tolerance, atol=tolerance), lambda t, y: y, torch.ones(1, 1)).state[0]
    assert float(end) == pytest.approx(math.e)


def test_autocast_does_not_reach_a_tight_solve():
    layer, y = torch.nn.Linear(8, 8).float(), torch.randn(4, 8).float()
    plain = solve(Solver(), lambda t, y: layer(y), y)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = solve(Solver(), lambda t, y: layer(y), y)
    assert torch.equal(plain.state[0], mixed.state[0])


@pytest.mark.parametrize("gradient", ["backprop", "checkpoint"])
@pytest.mark.parametrize(("integrals", "expected"), [(0, torch.bfloat16), (1, torch.float32)])
def test_autocast_reaches_a_coarse_solve_unless_it_has_integrals(gradient, integrals, expected):
    layer, seen = torch.nn.Linear(8, 8).float(), set()

    def derivative(t, state):
        seen.add((slope := layer(state[0])).dtype)
        return (slope, slope.sum(1))[: 1 + integrals]

    state = (torch.randn(4, 8).float(), torch.zeros(4).float())[: 1 + integrals]
    ode = ODE(derivative, tuple(layer.parameters()), integrals)
    with torch.autocast("cpu", torch.bfloat16):
        end = Solver(rtol=1e-3, atol=1e-3, gradient=gradient).solve(ode, state, 0, 1).state[0]
    end.sum().backward()
    assert (seen, end.dtype) == ({expected}, torch.float32)


@pytest.mark.parametrize(("method", "spared"), [("dopri5", 1), ("midpoint", 0), ("dopri8", 4)])
def test_a_stage_that_only_feeds_later_ones_computes_no_integrand(method, spared):
    calls = []
    whole = ODE(lambda t, state: (pendulum(t, state[0]), state[0].square().sum(1)), integrals=1)
    lean = whole._replace(motion=lambda t, state: calls.append(t) or (pendulum(t, state[0]),))
    state, solver = (torch.randn(3, 2), torch.zeros(3)), Solver(method, steps=3)
    torch.testing.assert_close(*(solver.solve(ode, state, 0, 1).state for ode in (lean, whole)))
    assert len(calls) == 3 * spared
