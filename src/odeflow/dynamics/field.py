"""What a flow needs from a field: its velocity, and its Jacobian with respect to x."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from odeflow.errors import InputError


class Linearisation(NamedTuple):
    """A field at one batch of points.

    Attributes:
        times: Multiplies (batch, dim) vectors by each row's Jacobian or by its transpose. Traces
            and norms are the same for both.
        trace: Computes each row's exact trace.
    """

    velocity: Tensor
    times: Callable[[Tensor], Tensor]
    trace: Callable[[], Tensor]


class ClosedFormField(nn.Module, ABC):
    """A field that knows its own Jacobian, so that a flow needs no double backward pass."""

    dim: int
    context_dim: int

    @abstractmethod
    def linearise(self, t: Tensor, x: Tensor, context: Tensor | None = None) -> Linearisation: ...

    def forward(self, t: Tensor | float, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.linearise(as_time(t, x), x, context).velocity

    def moments(self, times: Tensor) -> Sequence[Any]:
        """What to pass as `t` for each of these times, with any work on t alone already done."""
        return times.unbind()

    @property
    def has_cheap_trace(self) -> bool:
        """Whether the exact trace costs about as much as one Hutchinson probe."""
        return False

    def check_context(self, context: Tensor | None) -> None:
        given = 0 if context is None else context.shape[-1]
        if given != self.context_dim:
            raise InputError(f"the field takes {self.context_dim} context values; got {given}")


def as_time(t: Tensor | float, x: Tensor) -> Tensor:
    """A time in x's dtype: a scalar if all rows share it, else (batch, 1)."""
    t = torch.as_tensor(t, dtype=x.dtype, device=x.device)
    if t.ndim == 0:
        return t
    return t.reshape(()) if t.numel() == 1 else t.reshape(-1, 1)


def velocity(field: nn.Module, t: Tensor, x: Tensor, context: Tensor | None) -> Tensor:
    """Call a field, which need not accept a context if there is none."""
    return field(t, x) if context is None else field(t, x, context)


def linearise(field: nn.Module, t: Tensor, x: Tensor, context: Tensor | None) -> Linearisation:
    """Linearise any field: in closed form if it has one, else through autograd."""
    if isinstance(field, ClosedFormField):
        return field.linearise(t, x, context)
    differentiable = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        # Tensors made in inference mode cannot join a graph, but their clones can.
        if not (differentiable and x.requires_grad):
            x = x.detach().clone().requires_grad_()
        output = velocity(field, t.clone(), x, None if context is None else context.clone())
    if output.shape != x.shape:
        raise InputError(f"the field maps shape {tuple(x.shape)} to {tuple(output.shape)}")

    def times(vectors: Tensor) -> Tensor:
        if not output.requires_grad:
            return torch.zeros_like(vectors)
        return torch.autograd.grad(
            output, x, vectors, True, create_graph=differentiable, materialize_grads=True
        )[0]

    def trace() -> Tensor:
        axes = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        return torch.stack([times(axis.expand_as(x))[:, i] for i, axis in enumerate(axes)]).sum(0)

    return Linearisation(output if differentiable else output.detach(), times, trace)


def trace_by_tangents(times: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The exact trace, from pushing every axis at once through a Jacobian that broadcasts."""
    axes = torch.eye(x.shape[1], dtype=x.dtype, device=x.device).unsqueeze(1)
    return (times(axes) * axes).sum((0, 2)).expand(len(x))
