"""A field whose trace is zero by construction."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from odeflow.dynamics.activations import ACTIVATIONS
from odeflow.dynamics.blocks import ConcatSquash
from odeflow.dynamics.field import ClosedFormField, Linearisation
from odeflow.errors import InputError, check_choice, check_positive


class DivergenceFreeField(ClosedFormField):
    """A sum of shears, v_k c_k(t) act(g_k(t) w_k . x + b_k(t)), each with v_k orthogonal to w_k.

    A shear's divergence is a multiple of v_k . w_k, which is zero.

    Args:
        hidden: The number of shears, as a list of one.
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (128,),
        activation: str = "tanh",
        context_dim: int = 0,
    ) -> None:
        super().__init__()
        if len(hidden) != 1 or dim < 2:
            raise InputError("a divergence-free field needs one hidden width and two dimensions")
        check_positive("dynamics.hidden", width := hidden[0], whole=True)
        self.dim, self.context_dim = dim, context_dim
        self.activation = check_choice("dynamics.activation", activation, ACTIVATIONS)
        self.block = ConcatSquash(dim, width)
        self.directions = nn.Parameter(torch.randn(width, dim) / width**0.5)
        self.strength_rate = nn.Parameter(torch.zeros(width))
        if context_dim:
            self.context_shift = nn.Linear(context_dim, width, bias=False)

    @property
    def has_cheap_trace(self) -> bool:
        return True

    def linearise(self, t: Tensor, x: Tensor, context: Tensor | None = None) -> Linearisation:
        self.check_context(context)
        layer, normals = self.block(t).folded(), nn.functional.normalize(self.block.weight)
        directions = self.directions - normals * (normals * self.directions).sum(1, keepdim=True)
        shifted = layer(x) if context is None else layer(x) + self.context_shift(context)
        value, slope = ACTIVATIONS[self.activation].value_and_slope(shifted)
        strength = 1 + t * self.strength_rate
        return Linearisation(
            (value * strength) @ directions,
            lambda vectors: (layer.linear(vectors) * slope * strength) @ directions,
            lambda: x.new_zeros(len(x)),
        )
