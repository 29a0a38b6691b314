"""Train a CNF's field by regression, with no solver and no trace."""

import math

import torch
from torch import Tensor

from odeflow.dynamics.field import velocity
from odeflow.errors import InputError
from odeflow.flows.cnf import CNF

# A table's likelihood depends most on the field close to the data.
TIME_POWER = 3.0


def flow_matching_losses(
    flow: CNF, x: Tensor, context: Tensor | None = None, time_power: float = TIME_POWER
) -> Tensor:
    """Each row's squared error against the path cos(pi t / 2) x + sin(pi t / 2) noise.

    Source: Lipman et al., "Flow Matching for Generative Modeling", on the path of Albergo and
    Vanden-Eijnden, "Building Normalizing Flows with Stochastic Interpolants". On this path normal
    data need no velocity, so a field that starts at zero starts as the best Gaussian.

    Each row is used with a noise and its negative. Near t = 0 the target is nearly all noise, which
    then cancels from the gradient. Times are uniform numbers to the `time_power`.
    """
    if flow.pieces > 1:
        raise InputError("a stacked CNF trains by likelihood only: use objective=likelihood")
    rows = len(x)
    strata = torch.arange(rows, device=x.device) + torch.rand(rows, device=x.device)
    t = ((strata / rows) ** time_power).to(x.dtype).unsqueeze(1).repeat(2, 1)
    noise = torch.randn_like(x)
    x, noise = x.repeat(2, 1), torch.cat([noise, -noise])
    cos, sin = torch.cos(t * (math.pi / 2)), torch.sin(t * (math.pi / 2))
    paired = None if context is None else context.expand(rows, -1).repeat(2, 1)
    predicted = velocity(flow.fields[0], t * flow.end_time, cos * x + sin * noise, paired)
    error = predicted * flow.end_time - (math.pi / 2) * (cos * noise - sin * x)
    return error.square().mean(1).view(2, rows).mean(0)
