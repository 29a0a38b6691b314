import math

import pytest
import torch
from torch.distributions import MultivariateNormal

from odeflow import (
    CNF,
    InputError,
    MLPField,
    ResidualField,
    Solver,
    flow_matching_losses,
    record_solves,
)
from odeflow.data.toys import ToySource
from odeflow.dynamics.divergence_free import DivergenceFreeField
from odeflow.flows.discrete import KINDS, DiscreteFlow
from odeflow.flows.trace_free import TraceFreeFlow

TIGHT = Solver(rtol=1e-9, atol=1e-9)


class Linear(torch.nn.Module):
    """A user's own field: no `dim`, no closed form and no context."""

    def __init__(self):
        super().__init__()
        self.matrix = torch.nn.Parameter(torch.tensor([[0.3, -1.0], [0.5, 0.4]]))

    def forward(self, t, x):
        return x @ self.matrix


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_users_linear_field_gives_the_known_gaussian_in_every_mode(float64, mode):
    field = Linear()
    back = torch.matrix_exp(-0.5 * field.matrix.detach())
    with mode():
        x = torch.randn(6, 2)
        result = CNF(field, TIGHT, end_time=0.5).log_prob(x)
    torch.testing.assert_close(
        result, MultivariateNormal(torch.zeros(2), back.T @ back).log_prob(x.clone())
    )


@pytest.mark.parametrize("gradient", ["backprop", "checkpoint", "adjoint"])
def test_a_users_field_gets_the_closed_forms_gradient(float64, gradient):
    class Wrapped(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, t, x, context):
            return self.inner(t, x, context)

    field, x, context = MLPField(3, (8, 8), context_dim=1), torch.randn(4, 3), torch.randn(4, 1)
    closed, through_autograd = (
        torch.autograd.grad(
            CNF(f, Solver(gradient=gradient), trace="exact").log_prob(x, context).sum(),
            f.parameters(),
        )
        for f in (field, Wrapped(field))
    )
    torch.testing.assert_close(closed, through_autograd)


def test_a_learned_density_integrates_to_one_and_scores_do_not_depend_on_the_batch():
    flow, data = (
        CNF(ResidualField(2, (32, 32))),
        ToySource(train_size=128 * 300).load().train.x.float() / 2,
    )
    optimiser = torch.optim.Adam(flow.parameters(), 1e-2)
    for batch in data.split(128):
        optimiser.zero_grad()
        flow_matching_losses(flow, batch).mean().backward()
        optimiser.step()
    axis = torch.linspace(-3.5, 3.5, 60)
    with torch.no_grad():
        grid = torch.cartesian_prod(axis, axis)
        scores = flow.eval().log_prob(grid)
        alone = torch.cat([flow.log_prob(point[None]) for point in grid[1000:2600:200]])
        # The best Gaussian has 2.87, and the truth 1.45.
        assert -flow.log_prob(data[:500]).mean() < 2.3
    assert scores.exp().sum() * (axis[1] - axis[0]) ** 2 == pytest.approx(1, abs=5e-3)
    assert (alone - scores[1000:2600:200]).abs().max() < 1e-3


def test_flow_matching_finds_a_shifted_gaussian_at_any_end_time():
    flow = CNF(MLPField(1, (16,), "concat"), end_time=0.5)
    optimiser = torch.optim.Adam(flow.parameters(), 2e-2)
    with record_solves() as solves:
        for step in range(500):
            optimiser.param_groups[0]["lr"] = 5e-2 * (1 - step / 500)
            optimiser.zero_grad()
            flow_matching_losses(flow, 1 + 0.5 * torch.randn(256, 1)).mean().backward()
            optimiser.step()
    assert not solves
    samples = flow.sample(4000)
    assert (samples.mean(), samples.std()) == pytest.approx((1, 0.5), abs=0.08)


FLOWS = {
    "cnf": lambda: CNF(MLPField(3, (8,), context_dim=2), TIGHT),
    "stacked": lambda: CNF([MLPField(3, (8,), context_dim=2) for _ in range(3)], TIGHT, 0.5),
    "trace_free": lambda: TraceFreeFlow(
        [CNF(DivergenceFreeField(3, (8,), context_dim=2), TIGHT)], 3
    ),
    **{kind: lambda k=kind: DiscreteFlow(k, 3, 2, 2, (8,)) for kind in KINDS},
}


@pytest.mark.parametrize("name", FLOWS)
def test_every_flow_obeys_the_change_of_variables(float64, name):
    flow, z, context = FLOWS[name](), torch.randn(4, 3, requires_grad=True), torch.randn(4, 2)
    with torch.no_grad():
        for weight in flow.parameters():
            weight += 0.1 * torch.randn_like(weight)
    x = flow.decode(z, context)
    rows = [torch.autograd.grad(axis.sum(), z, retain_graph=True)[0] for axis in x.T]
    expected = (
        torch.distributions.Normal(0, 1).log_prob(z).sum(1) - torch.stack(rows, 1).slogdet()[1]
    )
    torch.testing.assert_close(flow.log_prob(x, context), expected, rtol=1e-5, atol=1e-5)


def test_samples_come_with_their_density_from_one_solve(float64):
    flow = CNF(MLPField(3), TIGHT)
    with record_solves() as solves:
        x, log_prob = flow.sample_and_log_prob(5)
    assert len(solves) == 1
    torch.testing.assert_close(log_prob, flow.log_prob(x))


def test_a_trajectory_runs_through_a_stack_in_the_order_asked(float64):
    field, x = Linear(), torch.randn(4, 2)
    flow, times = CNF([field, field], TIGHT, end_time=0.5), [0.8, 0.0, 0.2, 1.0]
    expected = torch.stack([x @ torch.matrix_exp(t * field.matrix) for t in times])
    torch.testing.assert_close(flow.trajectory(x, times), expected)
    torch.testing.assert_close(flow.decode(flow.encode(x)), x)


@pytest.mark.parametrize("noise", ["gaussian", "rademacher"])
def test_hutchinson_is_unbiased_and_evaluation_is_exact(noise):
    flow = CNF(MLPField(4, (8, 8, 8)), trace="hutchinson", noise=noise).requires_grad_(False)
    for block in flow.fields[0].blocks:
        block.weight *= 3
    x = torch.randn(1, 4).expand(4000, 4)
    estimates, exact = flow.log_prob(x), flow.eval().log_prob(x[:2])
    assert estimates.std() > 0.01
    assert exact[0] == exact[1]
    assert abs(estimates.mean() - exact[0]) < 4 * estimates.std() / math.sqrt(4000)


@pytest.mark.parametrize(("hidden", "is_exact"), [((8, 8), True), ((8, 8, 8), False)])
def test_auto_is_exact_where_that_is_cheap(hidden, is_exact, float64):
    scores = CNF(MLPField(6, hidden)).log_prob(torch.ones(8, 6))
    assert (scores.std() < 1e-6) == is_exact


def test_penalties_have_their_known_values_and_stay_out_of_error_control(float64):
    field = Linear()
    field.matrix.data = torch.tensor([[0.0, -3.0], [3.0, 0.0]])
    flow, x = CNF(field, Solver(rtol=1e-7, atol=1e-7, warm_start=False)), torch.randn(5, 2)
    with record_solves() as solves:
        moved = flow.transform(x, penalties=True)
        flow.transform(x)
    torch.testing.assert_close(moved.kinetic, 9 * x.square().sum(1), rtol=1e-4, atol=0)
    torch.testing.assert_close(moved.jacobian, torch.full((5,), 18.0))
    assert solves[0] == solves[1]


def test_a_flow_is_a_distribution_with_batched_contexts():
    flow, context = CNF(MLPField(2, (8,), context_dim=1)).eval(), torch.randn(3, 1)
    distribution = flow.distribution(context)
    x = distribution.rsample((4,))
    assert x.shape == (4, 3, 2)
    assert x.requires_grad
    torch.testing.assert_close(
        distribution.log_prob(x)[1], flow.log_prob(x[1], context), atol=1e-4, rtol=0
    )


def test_misuse_is_explained():
    with pytest.raises(InputError, match=r"shape \(batch, 2\)"):
        CNF(MLPField(2)).log_prob(torch.randn(3))
    with pytest.raises(InputError, match="dim="):
        CNF(Linear()).sample(1)
    with pytest.raises(InputError, match="likelihood only"):
        flow_matching_losses(CNF([Linear(), Linear()]), torch.randn(3, 2))
