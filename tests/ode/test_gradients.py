import gc

import pytest
import torch

from odeflow import CNF, MLPField, Solver
from odeflow.ode import ODE
from odeflow.ode.solver import GRADIENTS, METHODS

pytestmark = pytest.mark.usefixtures("float64")


def directional(loss, tensors):
    """A loss's derivative along one random direction: by autograd, and by central differences."""
    directions = [torch.randn_like(tensor) for tensor in tensors]
    grads = torch.autograd.grad(loss(), tensors)
    values = []
    with torch.no_grad():
        for shift in (1e-5, -2e-5):
            for tensor, direction in zip(tensors, directions, strict=True):
                tensor += shift * direction
            values.append(float(loss()))
    slope = sum(
        float((grad * direction).sum()) for grad, direction in zip(grads, directions, strict=True)
    )
    return slope, (values[0] - values[1]) / 2e-5


@pytest.mark.parametrize("wrt", ["weights", "x", "context"])
@pytest.mark.parametrize("trace", ["exact", "hutchinson"])
@pytest.mark.parametrize("gradient", GRADIENTS)
def test_gradients_match_finite_differences(gradient, trace, wrt):
    fields = [MLPField(3, (8, 8), context_dim=2) for _ in range(2)]
    flow = CNF(fields, Solver("dopri5", 1e-9, 1e-9, gradient), trace=trace)
    encoder, x = torch.nn.Linear(3, 2), torch.randn(4, 3, requires_grad=True)

    def loss():
        with torch.random.fork_rng():
            torch.manual_seed(1)
            # The encoder feeds the context and the start state, as in a VAE.
            context = encoder(x)
            return flow.log_prob(x + context[:, :1], context).sum()

    tensors = {"weights": flow.parameters(), "x": [x], "context": encoder.parameters()}[wrt]
    slope, difference = directional(loss, list(tensors))
    assert slope == pytest.approx(difference, rel=1e-5)


@pytest.mark.parametrize("gradient", ["backprop", "checkpoint"])
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"implicit"}))
def test_coarse_steps_are_differentiated_exactly(method, gradient):
    flow, x = CNF(MLPField(2, (8,)), Solver(method, steps=3, gradient=gradient)), torch.randn(4, 2)
    slope, difference = directional(lambda: flow.log_prob(x).sum(), list(flow.parameters()))
    assert slope == pytest.approx(difference, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_with_every_gradient_in_reverse_time(method):
    field, z = MLPField(2, (8,)), torch.randn(4, 2)

    def gradient(solver):
        loss = CNF(field, solver).transform(z, reverse=True).points.square().sum()
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, field.parameters())])

    truth, plain = gradient(Solver("dopri8", 1e-10, 1e-10)), gradient(Solver(method, 1e-4, 1e-4))
    torch.testing.assert_close(gradient(Solver(method, 1e-4, 1e-4, "checkpoint")), plain)
    other = plain if method == "implicit" else gradient(Solver(method, 1e-4, 1e-4, "adjoint"))
    assert (other - truth).norm() < (0.1 if method == "euler" else 5e-3) * truth.norm()


@pytest.mark.parametrize("gradient", GRADIENTS)
def test_two_solves_before_one_backward_keep_their_own_noise_and_context(gradient):
    solver = Solver(gradient=gradient, warm_start=False)
    flow = CNF(MLPField(3, (8,), context_dim=1), solver, trace="hutchinson")
    batches = [(torch.randn(4, 3), torch.randn(4, 1)) for _ in range(2)]
    weight = flow.fields[0].blocks[0].weight
    torch.manual_seed(1)
    apart = sum(torch.autograd.grad(flow.log_prob(*b).sum(), weight)[0] for b in batches)
    torch.manual_seed(1)
    together = torch.autograd.grad(sum(flow.log_prob(*b).sum() for b in batches), weight)[0]
    torch.testing.assert_close(together, apart)


def live_tensors(shape):
    tensors = (thing for thing in gc.get_objects() if type(thing) is torch.Tensor)
    return len({tensor.data_ptr() for tensor in tensors if tensor.shape == shape})


@pytest.mark.parametrize(
    ("gradient", "kept"), [("backprop", 12), ("checkpoint", 1), ("adjoint", 0)]
)
def test_how_many_states_a_step_keeps(gradient, kept):
    weight = torch.randn(3, 3, requires_grad=True)
    ode = ODE(lambda t, state: ((state[0] @ weight).tanh(),), (weight,))

    def held(steps):
        # With these hooks, what autograd saves is held by Python and can be counted.
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda t: t):
            solver = Solver("dopri5", steps=steps, gradient=gradient)
            end = solver.solve(ode, (torch.ones(17, 3),), 0, 1).state[0]
        gc.collect()
        return live_tensors(end.shape)

    assert held(8) - held(3) == 5 * kept


@pytest.mark.parametrize("method", ["dopri5", "ah2", "adams", "rk4"])
def test_backprop_checkpoints_past_its_memory_and_keeps_its_gradient(method):
    fields, x = [MLPField(2, (64, 64)) for _ in range(2)], torch.randn(800, 2)

    tolerance = 1e-3 if method == "ah2" else 1e-9

    def kept_and_gradient(memory_gb):
        sizes = {}
        flow = CNF(fields, Solver(method, tolerance, tolerance, memory_gb=memory_gb))
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.update({t.data_ptr(): t.nbytes}) or t.detach(), lambda t: t
        ):
            loss = flow.log_prob(x).mean()
        return sum(sizes.values()), torch.autograd.grad(loss, flow.parameters())

    whole, gradient = kept_and_gradient(100.0)
    part, same = kept_and_gradient(whole / 2**30 / 4)
    assert 0 < part < whole / 2
    torch.testing.assert_close(same, gradient)
