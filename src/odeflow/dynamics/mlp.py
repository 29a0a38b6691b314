"""The thesis's field: a chain of time-conditioned blocks."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from odeflow.dynamics.activations import ACTIVATIONS
from odeflow.dynamics.affine import Affine
from odeflow.dynamics.blocks import BLOCKS
from odeflow.dynamics.field import ClosedFormField, Linearisation, as_time, trace_by_tangents
from odeflow.dynamics.kernel import linear
from odeflow.errors import check_choice, check_positive

# A time, or the layers that `moments` has made for one.
Time = Tensor | float | list[Affine]
# Wider weights cost more to copy for each time than sharing saves.
MAX_SHARED_WIDTH = 256


class MLPField(ClosedFormField):
    """Blocks with an activation after all but the last. A context shifts every block's output.

    Source: Dockhorn, "Generative Modeling with Neural Ordinary Differential Equations", 3.3.2.

    >>> field = MLPField(dim=2, hidden=(64, 64), block="concatsquash", activation="tanh")
    >>> field(0.5, torch.randn(100, 2)).shape
    torch.Size([100, 2])
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (64, 64),
        block: str = "concatsquash",
        activation: str = "tanh",
        context_dim: int = 0,
    ) -> None:
        super().__init__()
        check_positive("dim", dim, whole=True)
        for width in hidden:
            check_positive("each of dynamics.hidden", width, whole=True)
        self.dim, self.context_dim = dim, context_dim
        self.activation = check_choice("dynamics.activation", activation, ACTIVATIONS)
        self.widths = [*hidden, dim]
        make_block = BLOCKS[check_choice("block", block, BLOCKS)]
        self.blocks = nn.ModuleList(make_block(*sizes) for sizes in pairwise([dim, *self.widths]))
        if context_dim:
            self.context_shifts = nn.Linear(context_dim, sum(self.widths), bias=False)

    @property
    def has_cheap_trace(self) -> bool:
        return len(self.blocks) <= 3

    def moments(self, times: Tensor) -> Sequence[Any]:
        # On small batches the cost is the number of operations, and half of them concern only t.
        if max(self.widths) > MAX_SHARED_WIDTH:
            return times.unbind()
        column = times.unsqueeze(1)
        per_block = [block(column).unbind(len(times)) for block in self.blocks]
        return [list(layers) for layers in zip(*per_block, strict=True)]

    def adjust(self, layers: list[Affine], context: Tensor) -> list[Affine]:
        """The layers for each row's context."""
        shifts = self.context_shifts(context).split(self.widths, -1)
        return [
            layer._replace(shift=layer.shift + shift)
            for layer, shift in zip(layers, shifts, strict=True)
        ]

    def forward(self, t: Time, x: Tensor, context: Tensor | None = None) -> Tensor:
        *hidden, last = self._layers(t, x, context)
        for layer in hidden:
            x = ACTIVATIONS[self.activation].value(layer(x))
        return last(x)

    def linearise(self, t: Time, x: Tensor, context: Tensor | None = None) -> Linearisation:
        layers = self._layers(t, x, context)
        hidden, slopes = x, []
        for layer in layers[:-1]:
            hidden, slope = ACTIVATIONS[self.activation].value_and_slope(layer(hidden))
            slopes.append(slope)
        return Linearisation(
            layers[-1](hidden), partial(_push, layers, slopes), partial(_trace, layers, slopes, x)
        )

    def _layers(self, t: Time, x: Tensor, context: Tensor | None) -> list[Affine]:
        self.check_context(context)
        if not isinstance(t, list):
            time = as_time(t, x)
            t = [block(time).folded() for block in self.blocks]
        return t if context is None else self.adjust(t, context)


def _push(layers: list[Affine], slopes: list[Tensor], tangents: Tensor) -> Tensor:
    for layer, slope in zip(layers, slopes, strict=False):
        tangents = layer.linear(tangents) * slope
    return layers[-1].linear(tangents)


def _trace(layers: list[Affine], slopes: list[Tensor], x: Tensor) -> Tensor:
    """tr(W_n D_{n-1} ... D_1 W_1), where D_i holds layer i's activation slopes."""
    update = layers[0].update
    if slopes and update and len(slopes) * update[0].shape[2] < x.shape[1]:
        return _trace_with_updates(layers, slopes, x)
    if not slopes or not all(layer.is_plain for layer in layers):
        return trace_by_tangents(partial(_push, layers, slopes), x)
    first, *middle, last = (layer.weight for layer in layers)
    if not middle:
        return slopes[0] @ (first * last.T).sum(1)
    if len(middle) == 1:
        # d2' (W2 * (W1 W3)') d1: one matrix product, whatever the dimension.
        return torch.linalg.vecdot(linear(slopes[0], middle[0] * (first @ last).T), slopes[1])
    tangents = first.T.contiguous().unsqueeze(1)
    for weight, slope in zip(middle, slopes, strict=False):
        tangents = linear(tangents * slope, weight)
    return torch.linalg.vecdot((tangents * last.unsqueeze(1)).sum(0), slopes[-1])


def _trace_with_updates(layers: list[Affine], slopes: list[Tensor], x: Tensor) -> Tensor:
    """Swap the shared layers for the updated ones in turn; each swap adds a term of low rank."""
    shared = [layer._replace(update=None) for layer in layers]
    trace = _trace(shared, slopes, x)
    for index, (down, up) in enumerate(layer.update for layer in layers if layer.update):
        # A trace is cyclic, so the update's rows go once round the network and back to it.
        tangents = up.transpose(0, 1)
        for layer, slope in zip(layers[index + 1 :], slopes[index:], strict=True):
            tangents = layer.linear(tangents * slope)
        for layer, slope in zip(shared[:index], slopes, strict=False):
            tangents = layer.linear(tangents) * slope
        trace = trace + (tangents * down.permute(2, 0, 1)).sum((0, 2))
    return trace
