"""The thesis's universal dynamics (its equation 3.20)."""

from collections.abc import Sequence

import torch
from torch import nn

from odeflow.dynamics.blocks import Hyper
from odeflow.dynamics.mlp import MLPField
from odeflow.errors import InputError, check_positive


class UniversalField(MLPField):
    """V(t) ReLU(U(t) x + u(t)), with V, U and u from a hypernetwork of t.

    Args:
        hidden: The number of ReLU units, as a list of one. The theorem needs only a single unit.
        time_units: The hypernetwork's width. Its units start as steps spread over [0, 1], since
            the theorem's construction gives the field different weights at each moment.
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (1,),
        activation: str = "relu",
        time_units: int = 16,
        context_dim: int = 0,
    ) -> None:
        if len(hidden) != 1:
            raise InputError(f"universal dynamics have one hidden layer; got {list(hidden)}")
        check_positive("dynamics.time_units", time_units, whole=True)
        super().__init__(dim, hidden, "ignore", activation, context_dim)
        blocks = [Hyper(dim, hidden[0], time_units), Hyper(hidden[0], dim, time_units, bias=False)]
        with torch.no_grad():
            for block in blocks:
                block.unit_rate.fill_(time_units / 2)
                block.unit_bias.copy_(-block.unit_rate * torch.linspace(0, 1, time_units))
                block.weights[1:].normal_(std=(time_units * block.weights.shape[2]) ** -0.5)
        self.blocks = nn.ModuleList(blocks)
