"""The thesis's time-conditioned layers (its Table 3.1 and section 3.3.3).

A block maps a time, a scalar or (batch, 1), to the `Affine` that it is at that time.
"""

import math

import torch
from torch import Tensor, nn

from odeflow.dynamics.affine import Affine


def _uniform(*shape: int, fan_in: int) -> nn.Parameter:
    """PyTorch's default for a linear layer with this many inputs."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Ignore(nn.Module):
    """W x + b."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = _uniform(outputs, inputs, fan_in=inputs)
        self.bias = _uniform(outputs, fan_in=inputs)

    def forward(self, t: Tensor) -> Affine:
        return Affine(self.weight, self.bias)


class Concat(nn.Module):
    """W x + b + t e, which is one linear layer on [t; x]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = _uniform(outputs, inputs, fan_in=inputs + 1)
        self.bias = _uniform(outputs, fan_in=inputs + 1)
        self.drift = _uniform(outputs, fan_in=inputs + 1)

    def forward(self, t: Tensor) -> Affine:
        return Affine(self.weight, torch.addcmul(self.bias, self.drift, t))


class Squash(Ignore):
    """(W x + b) * sigmoid(t c + d)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.gate_rate = _uniform(outputs, fan_in=1)
        self.gate_bias = _uniform(outputs, fan_in=1)

    def forward(self, t: Tensor) -> Affine:
        gate = torch.addcmul(self.gate_bias, self.gate_rate, t).sigmoid()
        return Affine(self.weight, self.bias * gate, gate)


class ConcatSquash(Squash):
    """(W x + b) * sigmoid(t c + d) + t e."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.drift = _uniform(outputs, fan_in=1)

    def forward(self, t: Tensor) -> Affine:
        layer = super().forward(t)
        return Affine(layer.weight, torch.addcmul(layer.shift, self.drift, t), layer.gate)


class Blend(nn.Module):
    """(1 - t)(W0 x + b0) + t (W1 x + b1)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights = _uniform(2, outputs, inputs, fan_in=inputs)
        self.biases = _uniform(2, outputs, fan_in=inputs)

    def forward(self, t: Tensor) -> Affine:
        mix = torch.hstack([1 - t, t])
        return Affine(self.weights, mix @ self.biases, mix=mix)


class Hyper(nn.Module):
    """W(t) x + b(t), both from a network of t with one tanh layer."""

    def __init__(self, inputs: int, outputs: int, units: int = 8, bias: bool = True) -> None:
        super().__init__()
        self.unit_rate = _uniform(units, fan_in=1)
        self.unit_bias = _uniform(units, fan_in=1)
        # Entry 0 is the hypernetwork's output bias. The others start at zero: constant in time.
        self.weights = nn.Parameter(torch.zeros(units + 1, outputs, inputs))
        self.biases = nn.Parameter(torch.zeros(units + 1, outputs)) if bias else None
        with torch.no_grad():
            self.weights[0] = _uniform(outputs, inputs, fan_in=inputs)
            if self.biases is not None:
                self.biases[0] = _uniform(outputs, fan_in=inputs)

    def forward(self, t: Tensor) -> Affine:
        units = torch.addcmul(self.unit_bias, self.unit_rate, t).tanh()
        mix = torch.hstack([torch.ones_like(t), units])
        shift = t.new_zeros(self.weights.shape[1]) if self.biases is None else mix @ self.biases
        return Affine(self.weights, shift, mix=mix)


BLOCKS: dict[str, type[nn.Module]] = {
    "ignore": Ignore,
    "concat": Concat,
    "squash": Squash,
    "concatsquash": ConcatSquash,
    "blend": Blend,
    "hyper": Hyper,
}
