"""What researchers run today: torchdiffeq's adjoint, with the trace taken by autograd.

It shares no code with odeflow, only weights, so it also serves as a check of odeflow's results.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchdiffeq import odeint, odeint_adjoint

ACTIVATIONS = {"tanh": torch.tanh, "softplus": F.softplus, "silu": F.silu, "relu": F.relu}
State = tuple[Tensor, ...]
# Takes a module, its starting state, the start and end times, and the tolerance.
Solve = Callable[[nn.Module, State, tuple[float, float], float], State]


def _torchdiffeq(integrate: Callable[..., Any]) -> Solve:
    def solve(field: nn.Module, state: State, span: tuple[float, float], tolerance: float) -> State:
        # A lone tensor is passed as it is, which spares torchdiffeq its flattening.
        start, times = state if len(state) > 1 else state[0], state[0].new_tensor(span)
        paths = integrate(field, start, times, rtol=tolerance, atol=tolerance)
        return tuple(path[-1] for path in paths) if len(state) > 1 else (paths[-1],)

    return solve


by_adjoint, by_backprop = _torchdiffeq(odeint_adjoint), _torchdiffeq(odeint)


def by_zuko(field: nn.Module, state: State, span: tuple[float, float], tolerance: float) -> State:
    from zuko.utils import odeint

    weights = tuple(field.parameters())
    return odeint(lambda t, *parts: field(t, parts), state, *span, weights, tolerance, tolerance)


class RecipeFlow(nn.Module):
    """A concat or concatsquash CNF on the parameters of `field`.

    A VAE's low-rank updates travel in the state with zero slope, as in FFJORD: that is how the
    adjoint reaches the encoder.
    """

    def __init__(
        self, field: Any, exact: bool, solve: Solve = by_adjoint, end_time: float = 1.0
    ) -> None:
        super().__init__()
        self.blocks, self.activation = field.blocks, ACTIVATIONS[field.activation]
        self.sizes, self.rank = getattr(field, "sizes", []), getattr(field, "rank", 0)
        self.exact, self.solve, self.end_time = exact, solve, end_time
        self.probe = torch.empty(0)

    def velocity(self, t: Tensor, x: Tensor, *updates: Tensor) -> Tensor:
        for index, block in enumerate(self.blocks):
            x = self.activation(x) if index else x
            y = F.linear(x, block.weight, block.bias)
            if hasattr(block, "gate_rate"):
                y = y * torch.sigmoid(block.gate_rate * t + block.gate_bias)
            y = y + block.drift * t
            if updates:
                down, up, shift = updates[3 * index : 3 * index + 3]
                narrow = x.unsqueeze(1) @ down.unflatten(1, (-1, self.rank))
                y = y + (narrow @ up.unflatten(1, (self.rank, -1))).squeeze(1) + shift
            x = y
        return x

    def forward(self, t: Tensor, state: State) -> State:
        # A second derivative is needed only where this evaluation will itself be differentiated.
        graph = {"create_graph": torch.is_grad_enabled(), "retain_graph": True}
        at_rest = map(torch.zeros_like, state[2:])
        with torch.enable_grad():
            is_tracked = graph["create_graph"] and state[0].requires_grad
            x = state[0] if is_tracked else state[0].detach().requires_grad_()
            f = self.velocity(t, x, *(part for c in state[2:] for part in c.split(self.sizes, 1)))
            if self.exact:
                rows = (torch.autograd.grad(f[:, i].sum(), x, **graph) for i in range(x.shape[1]))
                trace = sum(row[0][:, i] for i, row in enumerate(rows))
            else:
                trace = (torch.autograd.grad(f, x, self.probe, **graph)[0] * self.probe).sum(1)
        return f, trace, *at_rest

    def transform(self, tolerance: float, x: Tensor, *context: Tensor) -> State:
        self.probe = torch.randint_like(x, 2) * 2 - 1
        start = (x, x.new_zeros(len(x)), *context)
        return self.solve(self, start, (0.0, self.end_time), tolerance)[:2]

    def log_prob(self, tolerance: float, x: Tensor, *context: Tensor) -> Tensor:
        z, log_det = self.transform(tolerance, x, *context)
        return log_det - (z.square().sum(1) + x.shape[1] * math.log(math.tau)) / 2

    def decode(self, tolerance: float, z: Tensor) -> Tensor:
        return by_backprop(self.velocity, (z,), (self.end_time, 0.0), tolerance)[0]


class RecipeBlock(nn.Module):
    """A classifier's ODE block: each convolution gets a channel filled with t."""

    def __init__(self, field: Any) -> None:
        super().__init__()
        self.layers, self.activation = field.layers, ACTIVATIONS[field.activation]

    def forward(self, t: Tensor, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = self.activation(x) if index else x
            joined = torch.cat([torch.ones_like(x[:, :1]) * t, x], 1)
            weight = torch.cat([layer.time_weight, layer.weight], 1)
            x = F.conv2d(joined, weight, layer.bias, padding=layer.padding)
        return x

    def features(self, tolerance: float, x: Tensor) -> Tensor:
        return by_adjoint(self, (x,), (0.0, 1.0), tolerance)[0]
