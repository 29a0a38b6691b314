"""The form that every block takes at a fixed time."""

from typing import NamedTuple

import torch
from torch import Tensor

from odeflow.dynamics.kernel import linear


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
        factor = self.gate if self.mix is None else self.mix
        return (
            Affine(self._weights(), self.shift) if factor is not None and factor.ndim == 1 else self
        )

    def unbind(self, rows: int) -> list["Affine"]:
        """Each row's own map, folded. This turns one call at several times into several layers."""
        weights = [self.weight] * rows if self.is_plain else self._weights().unbind()
        shifts = [self.shift] * rows if self.shift.ndim == 1 else self.shift.unbind()
        return [Affine(weight, shift) for weight, shift in zip(weights, shifts, strict=True)]

    def _weights(self) -> Tensor:
        if self.mix is not None:
            return torch.tensordot(self.mix, self.weight, 1)
        return self.weight if self.gate is None else self.weight * self.gate.unsqueeze(-1)

    def __call__(self, x: Tensor) -> Tensor:
        if self.is_plain:
            return linear(x, self.weight, self.shift)
        return self.linear(x) + self.shift

    def linear(self, vectors: Tensor) -> Tensor:
        """Apply the linear part to (..., batch, in) vectors."""
        if self.mix is None:
            product = linear(vectors, self.weight)
        else:
            products = linear(vectors, self.weight.flatten(0, 1))
            product = (products.unflatten(-1, self.weight.shape[:2]) * self.mix[..., None]).sum(-2)
        if self.gate is not None:
            product = product * self.gate
        if self.update is not None:
            narrow = torch.einsum("...bi,bik->...bk", vectors, self.update[0])
            product = product + torch.einsum("...bk,bko->...bo", narrow, self.update[1])
        return product
