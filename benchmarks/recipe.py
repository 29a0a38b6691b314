"""What researchers run today: torchdiffeq's adjoint, with the trace taken by autograd.

It shares no code with odeflow, only weights, so it also serves as a check of odeflow's results.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchdiffeq import odeint, odeint_adjoint

ACTIVATIONS = {"tanh": torch.tanh, "softplus": F.softplus}


class RecipeFlow(nn.Module):
    """A concatsquash CNF on the parameters of `blocks`."""

    def __init__(self, blocks: nn.ModuleList, activation: str, exact: bool, adjoint: bool) -> None:
        super().__init__()
        self.blocks, self.activation, self.exact = blocks, ACTIVATIONS[activation], exact
        self.integrate = odeint_adjoint if adjoint else odeint
        self.probe = torch.empty(0)

    def velocity(self, t: Tensor, x: Tensor) -> Tensor:
        for index, block in enumerate(self.blocks):
            x = self.activation(x) if index else x
            gate = torch.sigmoid(block.gate_rate * t + block.gate_bias)
            x = F.linear(x, block.weight, block.bias) * gate + block.drift * t
        return x

    def forward(self, t: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        # A second derivative is needed only where this evaluation will itself be differentiated.
        graph = {"create_graph": torch.is_grad_enabled(), "retain_graph": True}
        with torch.enable_grad():
            x = state[0] if state[0].requires_grad else state[0].detach().requires_grad_()
            f = self.velocity(t, x)
            if not self.exact:
                return f, (torch.autograd.grad(f, x, self.probe, **graph)[0] * self.probe).sum(1)
            axes = range(x.shape[1])
            return f, sum(torch.autograd.grad(f[:, i].sum(), x, **graph)[0][:, i] for i in axes)

    def log_prob(self, x: Tensor, tolerance: float) -> Tensor:
        self.probe = torch.randint_like(x, 2) * 2 - 1
        start, times = (x, x.new_zeros(len(x))), x.new_tensor([0.0, 1.0])
        z, log_det = self.integrate(self, start, times, rtol=tolerance, atol=tolerance)
        return log_det[-1] - (z[-1].square().sum(1) + x.shape[1] * math.log(math.tau)) / 2

    def decode(self, z: Tensor, tolerance: float) -> Tensor:
        times = z.new_tensor([1.0, 0.0])
        return odeint(self.velocity, z, times, rtol=tolerance, atol=tolerance)[-1]
