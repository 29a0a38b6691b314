import math

import pytest
import torch

from odeflow import ConvField, EvolvingField, MLPField, ODEBlock, Solver
from odeflow.dynamics.evolving import ReactionDiffusion
from odeflow.ode import ODE
from odeflow.ode.solver import GRADIENTS

pytestmark = pytest.mark.usefixtures("float64")
CASES = {
    "dense": lambda: (MLPField(3, (5,), "concat"), torch.randn(4, 3)),
    "conv": lambda: (ConvField(2, (3,), (3, 1)), torch.randn(2, 2, 4, 4)),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_a_law_at_zero_gives_the_plain_node(case, version):
    (field, x), solver = CASES[case](), Solver("rk4", steps=4)
    evolving = ODEBlock(EvolvingField(field, version, "dirac"), solver)
    torch.testing.assert_close(evolving(x), ODEBlock(field, solver)(x))


def test_the_exponential_kernel_is_the_convolution_of_the_weights():
    field = EvolvingField(MLPField(3, (5,)), 2, "exponential", rate=2.0)
    start = (torch.randn(4, 3), *field.initial_weights())
    _, w, theta = Solver(rtol=1e-9, atol=1e-9).solve(ODE(field), start, 0, 1).state
    torch.testing.assert_close(theta, w * (1 - math.exp(-2)))


def test_diffusion_and_advection_act_on_a_wave_as_their_symbols_say():
    angle = math.tau / 5
    wave = angle * torch.arange(5).expand(1, 1, 5, 5)
    law = ReactionDiffusion(wave.shape)
    law.coefficients.data[:, 0, 0, 0, 0] = torch.tensor([0.3, 0.9, 0.2, 0.1])
    expected = (0.3 * (2 * math.cos(angle) - 2) + 0.1) * wave.sin() + 0.2 * math.sin(
        angle
    ) * wave.cos()
    torch.testing.assert_close(law(0.0, wave.sin()), expected.tanh())


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("case", CASES)
def test_gradients_reach_the_weights_and_their_law(case, gradient):
    field, x = CASES[case]()
    solver = Solver("rk4", steps=24, gradient=gradient)
    block = ODEBlock(EvolvingField(field, 2, "exponential", rate=2.0), solver)
    start = 0.3 * torch.randn(sum(weight.numel() for weight in block.parameters()))
    direction = torch.randn_like(start)

    def loss(shift):
        torch.nn.utils.vector_to_parameters(start + shift * direction, block.parameters())
        return block(x).square().sum()

    grads = torch.autograd.grad(loss(0), block.parameters())
    slope = torch.cat([grad.flatten() for grad in grads]) @ direction
    assert slope.item() == pytest.approx((loss(1e-5) - loss(-1e-5)).item() / 2e-5, rel=1e-4)
