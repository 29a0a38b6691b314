"""The form that every block takes at a fixed time."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Affine(NamedTuple):
    """y = gate * (W x) + shift, where the gate and the shift may differ from row to row.

    Attributes:
        weight: W, of shape (out, in). With `mix`, several of them: (count, out, in).
        mix: Each row's coefficients on the weights, (batch, count).
        update: Each row's (in, rank) and (rank, out) factors of a term added outside the gate.
    """

    weight: Tensor
    shift: Tensor
    gate: Tensor | None = None
    mix: Tensor | None = None
    update: tuple[Tensor, Tensor] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether `weight` alone is the linear part, the same for every row."""
        return self.gate is None and self.mix is None and self.update is None

    def folded(self) -> "Affine":
        """Move whatever all rows share into the weight, where it is paid for once."""
        if self.mix is not None and self.mix.ndim == 1:
            return Affine(torch.tensordot(self.mix, self.weight, 1), self.shift)
        if self.gate is not None and self.gate.ndim == 1:
            return Affine(self.weight * self.gate.unsqueeze(1), self.shift)
        return self

    def __call__(self, x: Tensor) -> Tensor:
        if self.is_plain:
            return F.linear(x, self.weight, self.shift)
        return self.linear(x) + self.shift

    def linear(self, vectors: Tensor) -> Tensor:
        """Apply the linear part to (..., batch, in) vectors."""
        if self.mix is None:
            product = F.linear(vectors, self.weight)
        else:
            products = F.linear(vectors, self.weight.flatten(0, 1))
            product = (products.unflatten(-1, self.weight.shape[:2]) * self.mix[..., None]).sum(-2)
        if self.gate is not None:
            product = product * self.gate
        if self.update is not None:
            narrow = torch.einsum("...bi,bik->...bk", vectors, self.update[0])
            product = product + torch.einsum("...bk,bko->...bo", narrow, self.update[1])
        return product
