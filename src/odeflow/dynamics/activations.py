"""Activations with their slopes, which closed-form traces are made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Activation(NamedTuple):
    value: Callable[[Tensor], Tensor]
    value_and_slope: Callable[[Tensor], tuple[Tensor, Tensor]]


def _tanh(a: Tensor) -> Tensor:
    # On a CPU the sigmoid is several times cheaper than torch.tanh.
    return torch.sigmoid(a + a).mul(2).sub_(1)


class _TanhAndSlope(torch.autograd.Function):
    """Autograd would make nine passes over memory to go back through these; two will do."""

    @staticmethod
    def forward(ctx: Any, a: Tensor) -> tuple[Tensor, Tensor]:
        value = (a + a).sigmoid_().mul_(2).sub_(1)
        slope = torch.addcmul(a.new_ones(()), value, value, value=-1)
        ctx.save_for_backward(value, slope)
        return value, slope

    @staticmethod
    def backward(ctx: Any, value_grad: Tensor, slope_grad: Tensor) -> Tensor:
        value, slope = ctx.saved_tensors
        return torch.addcmul(value_grad, slope_grad, value, value=-2).mul_(slope)


def _tanh_and_slope(a: Tensor) -> tuple[Tensor, Tensor]:
    if not torch.compiler.is_compiling():
        return _TanhAndSlope.apply(a)
    # The compiler fuses these itself, and in torch 2.11 it gets that class's gradient wrong.
    value = _tanh(a)
    return value, 1 - value * value


def _softplus_and_slope(a: Tensor) -> tuple[Tensor, Tensor]:
    return F.softplus(a), torch.sigmoid(a)


def _silu_and_slope(a: Tensor) -> tuple[Tensor, Tensor]:
    gate = torch.sigmoid(a)
    value = a * gate
    return value, torch.addcmul(gate + value, gate, value, value=-1)


def _relu_and_slope(a: Tensor) -> tuple[Tensor, Tensor]:
    return F.relu(a), (a > 0).to(a.dtype)


ACTIVATIONS = {
    "tanh": Activation(_tanh, _tanh_and_slope),
    "softplus": Activation(F.softplus, _softplus_and_slope),
    "silu": Activation(F.silu, _silu_and_slope),
    "relu": Activation(F.relu, _relu_and_slope),
}
