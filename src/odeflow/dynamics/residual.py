"""The default field for densities: a narrow, gated residual network with time features."""

import math
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.dynamics.activations import ACTIVATIONS
from odeflow.dynamics.field import ClosedFormField, Linearisation, as_time, trace_by_tangents
from odeflow.errors import InputError, check_choice, check_positive

FREQUENCIES = 8
# Fine detail appears close to t = 0, which sqrt(t + this) stretches while staying smooth.
TIME_FLOOR = 1e-3


class ResidualField(ClosedFormField):
    """h <- h + act(A h + c) * tanh(B h), where c comes from sinusoids of sqrt(t) and the context.

    The gate lets a narrow network form products of its inputs; being bounded, it keeps the field's
    growth linear, so solves cannot blow up far from the data. The output layer starts at zero.

    Args:
        hidden: One equal width for each residual layer.
    """

    frequencies: Tensor

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (64, 64, 64, 64),
        activation: str = "silu",
        context_dim: int = 0,
    ) -> None:
        super().__init__()
        if len(set(hidden)) != 1:
            raise InputError(f"a residual field needs equal dynamics.hidden widths; got {hidden}")
        width, features = hidden[0], 2 * FREQUENCIES + context_dim
        check_positive("each of dynamics.hidden", width, whole=True)
        self.dim, self.context_dim = dim, context_dim
        self.activation = check_choice("dynamics.activation", activation, ACTIVATIONS)
        self.entry = nn.Linear(dim + features, width)
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width) for _ in hidden)
        self.shifts = nn.ModuleList(nn.Linear(features, width, bias=False) for _ in hidden)
        self.exit = nn.Linear(width, dim)
        nn.init.zeros_(self.exit.weight)
        nn.init.zeros_(self.exit.bias)
        frequencies = torch.arange(1, FREQUENCIES + 1) * math.pi / 2
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(self, t: Tensor | float, x: Tensor, context: Tensor | None = None) -> Tensor:
        hidden, features = self._enter(as_time(t, x), x, context)
        for index in range(len(self.layers)):
            signal, gate = self._branches(index, hidden, features)
            value = ACTIVATIONS[self.activation].value(signal)
            hidden = torch.addcmul(hidden, value, ACTIVATIONS["tanh"].value(gate))
        return self.exit(hidden)

    def linearise(self, t: Tensor, x: Tensor, context: Tensor | None = None) -> Linearisation:
        hidden, features = self._enter(as_time(t, x), x, context)
        slopes = []
        for index in range(len(self.layers)):
            signal, gate = self._branches(index, hidden, features)
            value, value_slope = ACTIVATIONS[self.activation].value_and_slope(signal)
            gate, gate_slope = ACTIVATIONS["tanh"].value_and_slope(gate)
            hidden = torch.addcmul(hidden, value, gate)
            slopes.append((value_slope * gate, value * gate_slope))
        push = partial(self._push, slopes)
        return Linearisation(self.exit(hidden), push, partial(trace_by_tangents, push, x))

    def _enter(self, t: Tensor, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        self.check_context(context)
        angles = (t + TIME_FLOOR).abs().sqrt() * self.frequencies
        features = torch.cat([angles.sin(), angles.cos()], -1)
        if context is not None:
            features = torch.cat([features.expand(len(x), -1), context.expand(len(x), -1)], 1)
        return self.entry(torch.cat([x, features.expand(len(x), -1)], 1)), features

    def _branches(self, index: int, hidden: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        signal, gate = self.layers[index](hidden).chunk(2, 1)
        return signal + self.shifts[index](features), gate

    def _push(self, slopes: list[tuple[Tensor, Tensor]], tangents: Tensor) -> Tensor:
        tangents = F.linear(tangents, self.entry.weight[:, : self.dim])
        for layer, (signal_slope, gate_slope) in zip(self.layers, slopes, strict=True):
            signal, gate = F.linear(tangents, layer.weight).chunk(2, -1)
            tangents = torch.addcmul(tangents, signal, signal_slope).addcmul_(gate, gate_slope)
        return F.linear(tangents, self.exit.weight)
