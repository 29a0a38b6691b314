"""A convolutional field for images."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.dynamics.activations import ACTIVATIONS
from odeflow.dynamics.field import as_time
from odeflow.errors import InputError, check_choice, check_positive


class _TimeConv(nn.Module):
    """A convolution of x with a constant channel of t, whose share is the same for every image."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        joint = nn.Conv2d(inputs + 1, outputs, kernel)
        self.time_weight = nn.Parameter(joint.weight[:, :1].detach().clone())
        self.weight = nn.Parameter(joint.weight[:, 1:].detach().clone())
        self.bias = joint.bias
        self.padding = kernel // 2

    def forward(self, t: Tensor, x: Tensor) -> Tensor:
        if not self.padding and t.numel() == 1 and self.bias is not None:
            return F.conv2d(x, self.weight, self.bias + (t * self.time_weight).flatten())
        ones = x.new_ones(1, 1, *x.shape[2:])
        shift = t * F.conv2d(ones, self.time_weight, padding=self.padding)
        output = F.conv2d(x, self.weight, self.bias, padding=self.padding)
        return output.add_(shift.to(output.dtype, memory_format=torch.channels_last))


class ConvField(nn.Module):
    """Convolutions that each see t. It has no dropout or batch statistics, which derail solvers.

    `hidden=(64, 64), kernels=(1, 3, 1)` is the field of Dupont et al., "Augmented Neural ODEs".

    Args:
        dim: The state's channels.
        kernels: An odd size for each convolution: one more than there are hidden widths.
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (64,),
        kernels: Sequence[int] | None = None,
        activation: str = "silu",
    ) -> None:
        super().__init__()
        kernels = kernels or [3] * (len(hidden) + 1)
        for size in (*hidden, *kernels):
            check_positive("each of dynamics.hidden and dynamics.kernels", size, whole=True)
        if len(kernels) != len(hidden) + 1 or any(kernel % 2 == 0 for kernel in kernels):
            raise InputError(f"dynamics.kernels needs {len(hidden) + 1} odd sizes; got {kernels}")
        self.activation = check_choice("dynamics.activation", activation, ACTIVATIONS)
        sizes = zip(pairwise([dim, *hidden, dim]), kernels, strict=True)
        self.layers = nn.ModuleList(_TimeConv(*widths, kernel) for widths, kernel in sizes)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, t: Tensor | float, x: Tensor) -> Tensor:
        t = as_time(t, x).view(-1, 1, 1, 1)
        for layer in self.layers[:-1]:
            x = ACTIVATIONS[self.activation].value(layer(t, x))
        return self.layers[-1](t, x)
