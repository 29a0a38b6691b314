"""The integrands of a flow: the trace, exact or estimated, and Finlay's penalties."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from odeflow.dynamics.field import linearise
from odeflow.ode import State

TRACES = ("auto", "exact", "hutchinson")
NOISES = ("gaussian", "rademacher")


class Integrands(NamedTuple):
    """What to integrate beside the state. The probe is drawn once and serves the whole solve."""

    exact: bool
    probe: Tensor | None = None
    penalties: bool = False


def exact_is_cheap(field: nn.Module, dim: int) -> bool:
    """Whether the exact trace costs about what an estimate does. In 2-D it is two tangents."""
    return dim <= 2 or getattr(field, "has_cheap_trace", False)


def draw_probe(x: Tensor, noise: str) -> Tensor:
    return torch.randn_like(x) if noise == "gaussian" else torch.randint_like(x, 2) * 2 - 1


def flow_slopes(
    field: nn.Module, t: Tensor, x: Tensor, context: Tensor | None, integrands: Integrands
) -> State:
    """The velocity f and tr J; with penalties, also |f|^2 and an estimate of |J|_F^2."""
    velocity, times, exact_trace = linearise(field, t, x, context)
    if integrands.probe is None:
        return velocity, exact_trace()
    product = times(integrands.probe)
    trace = exact_trace() if integrands.exact else torch.linalg.vecdot(product, integrands.probe)
    if not integrands.penalties:
        return velocity, trace
    return velocity, trace, velocity.square().sum(1), product.square().sum(1)
