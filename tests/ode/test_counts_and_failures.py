import math
import pickle

import pytest
import torch
from torch.overrides import TorchFunctionMode

from odeflow import (
    CNF,
    ConvField,
    InputError,
    MLPField,
    ODEBlock,
    ResidualField,
    Solver,
    SolverError,
    record_solves,
)
from odeflow.ode import ODE
from odeflow.ode.solver import GRADIENTS, METHODS


class Counted:
    """Counts its own calls, and how many of them autograd comes back through."""

    def __init__(self):
        self.rate = torch.tensor(3.0, requires_grad=True)
        self.calls = self.differentiated = 0

    def __call__(self, t, state):
        self.calls += 1
        slope = self.rate * torch.sin(9 * t + state[0])
        if slope.requires_grad:
            slope.register_hook(self._count)
        return (slope,)

    def _count(self, _):
        self.differentiated += 1


@pytest.mark.parametrize(
    ("method", "gradient"),
    [(m, g) for m in METHODS for g in GRADIENTS if (m, g) != ("implicit", "adjoint")],
)
def test_counters_match_an_independent_count(method, gradient):
    field = Counted()
    solver = Solver(method, 1e-3, 1e-3, gradient)
    (end,), stats, _ = solver.solve(ODE(field, (field.rate,)), (torch.ones(2, 1),), 0, 1, 1.0)
    assert (stats.nfe, stats.nbe) == (field.calls, 0)
    assert (stats.rejected > 0) == solver.adaptive
    end.sum().backward()
    assert stats.nbe == field.differentiated > 0


@pytest.mark.parametrize(("method", "per_step"), [("dopri5", 6), ("ah2", 1), ("adams", 4)])
def test_nfe_follows_the_thesis_formula(method, per_step):
    stats = Solver(method, 1e-3, 1e-3).solve(ODE(Counted()), (torch.ones(2, 1),), 0, 1).stats
    assert stats.nfe == 2 + per_step * (stats.accepted + stats.rejected)


def test_training_starts_from_the_last_step_size_and_evaluation_does_not():
    flow, x = CNF(MLPField(2)), torch.randn(16, 2)
    with record_solves() as solves:
        for training in (True, True, False, False):
            flow.train(training).log_prob(x)
    assert solves[1].nfe < solves[0].nfe
    assert solves[2] == solves[3]


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("method", ["euler", "ah2", "adams", "dopri5", "dopri8"])
def test_nan_in_the_last_integral_alone_is_caught_with_its_time(method, gradient):
    ode = ODE(lambda t, state: (-state[0], (0.5 - t).sqrt().expand(2)), integrals=1)
    state = (torch.ones(2, requires_grad=True), torch.zeros(2))
    with pytest.raises(SolverError, match="not finite") as caught:
        Solver(method, 1e-2, 1e-2, gradient).solve(ode, state, 0, 1)
    assert caught.value.time == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("method", METHODS)
def test_a_non_finite_input_is_an_error(method, value):
    with pytest.raises(SolverError, match="not finite at t = 0 "):
        CNF(MLPField(1), Solver(method)).log_prob(torch.tensor([[0.0], [value]]))


def test_a_blow_up_underflows_the_step():
    ode, y = ODE(lambda t, state: (state[0] ** 2,)), torch.ones(1, dtype=torch.float64)
    with pytest.raises(SolverError, match=r"underflowed at t = 1.*solver\.rtol"):
        Solver().solve(ode, (y,), 0, 2)


def test_the_budget_holds_in_the_adjoints_backward_pass():
    rate = torch.tensor(0.0, requires_grad=True)
    # The state is at rest, but its sensitivity to the rate oscillates fast.
    ode = ODE(lambda t, state: (rate * torch.cos(900 * t) * state[0],), (rate,))
    solver = Solver(gradient="adjoint", max_evaluations=50)
    end = solver.solve(ode, (torch.ones(1),), 0, 1).state[0]
    with pytest.raises(SolverError, match=r"solver\.max_evaluations") as caught:
        end.backward()
    assert 0.5 < caught.value.time <= 1
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_seminorm_saves_backward_evaluations():
    def nbe(seminorm):
        rate = torch.tensor(0.0, requires_grad=True)
        ode = ODE(lambda t, state: (rate * torch.cos(30 * t) * state[0],), (rate,))
        solution = Solver(gradient="adjoint", seminorm=seminorm).solve(ode, (torch.ones(1),), 0, 1)
        solution.state[0].backward()
        return solution.stats.nbe

    assert nbe(True) < nbe(False)


def test_an_evaluation_failure_names_the_evaluation_solver():
    flow = CNF(MLPField(2), eval_solver=Solver(max_evaluations=2)).eval()
    with pytest.raises(SolverError, match=r"raise eval_solver\.max_evaluations"):
        flow.log_prob(torch.randn(3, 2))


@pytest.mark.parametrize(
    "settings", [{"method": "rk5"}, {"rtol": -1}, {"atol": 0}, {"steps": 1.5}, {"rtol": "1e-3"}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings)).replace("method", "solver")):
        Solver(**settings)


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for a GPU: reading from it, and blocking copies to it."""

    READS = ("item", "tolist", "__float__", "__int__", "__bool__", "nonzero", "cpu", "new_tensor")
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        is_copy = name in ("tensor", "as_tensor") and not isinstance(args[0], torch.Tensor)
        self.count += name in self.READS or (is_copy and "device" in kwargs)
        return function(*args, **kwargs)


@pytest.mark.parametrize("gradient", ["backprop", "checkpoint"])
@pytest.mark.parametrize("method", ["rk4", "dopri5", "ah2", "adams", "implicit"])
@pytest.mark.parametrize("field", [MLPField(3), ResidualField(3), ConvField(3, (4,))])
def test_a_fixed_step_never_waits_for_the_device_and_an_adaptive_one_once(field, method, gradient):
    is_conv, solver = isinstance(field, ConvField), Solver(method, 1e-3, 1e-3, gradient)
    model = (ODEBlock if is_conv else CNF)(field, solver)
    run, x = (model, torch.randn(2, 3, 2, 2)) if is_conv else (model.log_prob, torch.randn(2, 3))
    run(x)  # Only a cold start needs to probe for a step size.
    with Waits() as waits, record_solves() as solves:
        run(x).sum().backward()
    steps = solves[0].accepted + solves[0].rejected
    assert waits.count == 1 + solver.adaptive * steps
