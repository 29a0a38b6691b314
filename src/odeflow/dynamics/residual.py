"""The default field for densities: a narrow, gated residual network with time features."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from odeflow.dynamics.activations import ACTIVATIONS
from odeflow.dynamics.field import ClosedFormField, Linearisation, as_time, trace_by_tangents
from odeflow.dynamics.kernel import linear
from odeflow.errors import InputError, check_choice, check_positive

WAVES = 16
# Fine detail appears close to t = 0, which sqrt(t + this) stretches while staying smooth.
TIME_FLOOR = 1e-3


class ResidualField(ClosedFormField):
    """h <- h + act(A [h; c]) * tanh(B [h; c]), where c is sinusoids of sqrt(t), 1 and the context.

    The gate lets a narrow network form products of its inputs; being bounded, it keeps the field's
    growth linear, so solves cannot blow up far from the data. The output layer starts at zero.

    Args:
        hidden: One equal width for each residual layer.
    """

    frequencies: Tensor
    phases: Tensor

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
        check_positive("each of dynamics.hidden", width := hidden[0], whole=True)
        self.dim, self.context_dim, self.width = dim, context_dim, width
        self.activation = check_choice("dynamics.activation", activation, ACTIVATIONS)
        # Waves alternate between cosine and sine. The first is constant and stands in for biases,
        # so that a layer is one matrix: an optimiser's cost grows with the number of tensors.
        waves = torch.arange(WAVES)
        self.register_buffer("frequencies", (waves + 1) // 2 * math.pi / 2, persistent=False)
        self.register_buffer("phases", waves % 2 * math.pi / 2, persistent=False)
        features = WAVES + context_dim
        self.entry = nn.Linear(dim + features, width, bias=False)
        self.layers = nn.ModuleList(nn.Linear(width + features, 2 * width, False) for _ in hidden)
        self.exit = nn.Linear(width, dim, bias=False)
        nn.init.zeros_(self.exit.weight)

    def forward(self, t: Tensor | float, x: Tensor, context: Tensor | None = None) -> Tensor:
        features = self._features(as_time(t, x), x, context)
        hidden = _apply(self.entry, x, features)
        for layer in self.layers:
            signal, gate = _apply(layer, hidden, features).chunk(2, 1)
            value = ACTIVATIONS[self.activation].value(signal)
            hidden = torch.addcmul(hidden, value, ACTIVATIONS["tanh"].value(gate))
        return self.exit(hidden)

    def linearise(self, t: Tensor, x: Tensor, context: Tensor | None = None) -> Linearisation:
        features = self._features(as_time(t, x), x, context)
        hidden, slopes = _apply(self.entry, x, features), []
        for layer in self.layers:
            signal, gate = _apply(layer, hidden, features).chunk(2, 1)
            value, value_slope = ACTIVATIONS[self.activation].value_and_slope(signal)
            gate, gate_slope = ACTIVATIONS["tanh"].value_and_slope(gate)
            hidden = torch.addcmul(hidden, value, gate)
            slopes.append((value_slope * gate, value * gate_slope))
        push = partial(self._push, slopes)
        return Linearisation(self.exit(hidden), push, partial(trace_by_tangents, push, x))

    def _features(self, t: Tensor, x: Tensor, context: Tensor | None) -> Tensor:
        self.check_context(context)
        waves = ((t + TIME_FLOOR).abs().sqrt() * self.frequencies - self.phases).cos()
        if context is None:
            return waves
        return torch.cat([waves.expand(len(x), -1), context.expand(len(x), -1)], 1)

    def _push(self, slopes: list[tuple[Tensor, Tensor]], tangents: Tensor) -> Tensor:
        tangents = linear(tangents, self.entry.weight[:, : self.dim])
        for weight, (signal_slope, gate_slope) in zip(
            self.layers.parameters(), slopes, strict=True
        ):
            signal, gate = linear(tangents, weight[:, : self.width]).chunk(2, -1)
            tangents = torch.addcmul(tangents, signal, signal_slope).addcmul_(gate, gate_slope)
        return linear(tangents, self.exit.weight)


def _apply(layer: Any, x: Tensor, features: Tensor) -> Tensor:
    """layer([x; features]). Features that all rows share become a bias."""
    if features.ndim == 2:
        return linear(torch.cat([x, features], 1), layer.weight)
    weight, feature_weight = layer.weight.split([x.shape[1], len(features)], 1)
    return linear(x, weight, feature_weight @ features)
