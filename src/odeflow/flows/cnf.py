"""The continuous normalizing flow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from odeflow.dynamics.field import ClosedFormField
from odeflow.errors import InputError, check_choice
from odeflow.flows.distribution import FlowDistribution
from odeflow.flows.field_ode import field_ode
from odeflow.flows.traces import NOISES, TRACES, Integrands, draw_probe, exact_is_cheap, flow_slopes
from odeflow.ode import ODE, Integrator, Solver, State


class Transformed(NamedTuple):
    """Moved points and, for each, log |det J| of the move and Finlay's penalties (or zeros)."""

    points: Tensor
    log_det: Tensor
    kinetic: Tensor
    jacobian: Tensor


def normal_log_prob(z: Tensor) -> Tensor:
    return -(z.square().sum(-1) + z.shape[-1] * math.log(math.tau)) / 2


class CNF(Integrator):
    """log p(x) = log N(z(T)) + the integral of tr df/dz, where dz/dt = f(t, z) and z(0) = x.

    Source: Grathwohl et al., "FFJORD", and chapter 4 of Dockhorn's thesis.

    After `.eval()` the flow uses `eval_solver` and the exact trace.

    Args:
        field: A module called as `field(t, x)` or `field(t, x, context)`, or several to stack.
        solver: The solver for training mode; by default `adams` at 1e-5.
        end_time: T, for each stacked field.
        trace: `exact`, `hutchinson`, or `auto`, which is exact where that costs no more.
        compile: Whether solves run through `torch.compile`; `auto` does where it will pay.
        eval_solver: By default `solver.tightened()`.
        noise: The distribution of Hutchinson's probes, `rademacher` or `gaussian`.
        dim: The dimension, needed only to sample from a field that has no `dim` attribute.

    >>> flow = CNF(MLPField(dim=2), solver=Solver("adams", rtol=1e-4, atol=1e-4))
    >>> loss = -flow.log_prob(torch.randn(100, 2)).mean()
    """

    _like: Tensor

    def __init__(
        self,
        field: nn.Module | Sequence[nn.Module],
        solver: Solver | None = None,
        end_time: float = 1.0,
        trace: str = "auto",
        compile: bool | str = "auto",
        *,
        eval_solver: Solver | None = None,
        noise: str = "rademacher",
        dim: int | None = None,
    ) -> None:
        fields = nn.ModuleList(field if isinstance(field, Sequence | nn.ModuleList) else [field])
        if not fields:
            raise InputError("a CNF needs at least one field")
        # The compiler cannot differentiate twice, as a trace by autograd does.
        can_compile = all(isinstance(field, ClosedFormField) for field in fields)
        solver = solver or Solver("adams")
        super().__init__(solver, eval_solver, end_time, len(fields), can_compile and compile)
        self.fields = fields
        self.trace = check_choice("trace", trace, TRACES)
        self.noise = check_choice("trace.noise", noise, NOISES)
        self.dim: int | None = dim or getattr(fields[0], "dim", None)
        self.register_buffer("_like", torch.empty(0), persistent=False)

    def log_prob(
        self, x: Tensor, context: Tensor | None = None, *, trace: str | None = None
    ) -> Tensor:
        """The log-density of each of (batch, dim) points."""
        z, log_det, *_ = self.transform(x, context, trace=trace)
        return normal_log_prob(z) + log_det

    @torch.no_grad()
    def sample(self, n: int, context: Tensor | None = None) -> Tensor:
        return self.decode(self._draw_noise(n), context)

    def sample_and_log_prob(self, n: int, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Differentiable samples with their log-densities, from one solve."""
        z = self._draw_noise(n)
        x, log_det, *_ = self.transform(z, context, reverse=True)
        return x, normal_log_prob(z) - log_det

    def distribution(self, context: Tensor | None = None) -> FlowDistribution:
        """This flow as a `torch.distributions.Distribution`, with `rsample`."""

        def rsample(n: int, contexts: Tensor | None) -> Tensor:
            return self.decode(self._draw_noise(n), contexts)

        dim = self._draw_noise(0).shape[1]
        return FlowDistribution(self.log_prob, rsample, dim, context, has_rsample=True)

    def encode(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Carry data to noise."""
        return self._carry((x,), context, reverse=False)[0]

    def decode(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        """Carry noise to data."""
        return self._carry((z,), context, reverse=True)[0]

    def trajectory(
        self, x: Tensor, times: Sequence[float] | Tensor, context: Tensor | None = None
    ) -> Tensor:
        """Where the data are at each time, as (times, batch, dim). Field k covers [kT, kT + T]."""
        self._check_points(x, context)
        stops = [float(time) for time in times]
        states = self.states_at(lambda piece: self._ode(piece, context, None), (x,), stops)
        return torch.stack([state[0] for state in states])

    def transform(
        self,
        x: Tensor,
        context: Tensor | None = None,
        *,
        reverse: bool = False,
        trace: str | None = None,
        penalties: bool = False,
    ) -> Transformed:
        """Carry points across the flow, data to noise unless `reverse`, with the integrals."""
        self._check_points(x, context)
        trace = check_choice("trace", trace or (self.trace if self.training else "exact"), TRACES)
        exact = trace == "exact" or (trace == "auto" and exact_is_cheap(self.fields[0], x.shape[1]))
        probe = draw_probe(x, self.noise) if penalties or not exact else None
        zeros = x.new_zeros(len(x))
        state = (x, zeros, zeros, zeros) if penalties else (x, zeros)
        z, log_det, *costs = self._carry(
            state, context, reverse, Integrands(exact, probe, penalties)
        )
        kinetic, jacobian = (cost.abs() for cost in costs) if penalties else (zeros, zeros)
        return Transformed(z, log_det, kinetic, jacobian)

    def _carry(
        self,
        state: State,
        context: Tensor | None,
        reverse: bool,
        integrands: Integrands | None = None,
    ) -> State:
        self._check_points(state[0], context)
        for piece in reversed(range(self.pieces)) if reverse else range(self.pieces):
            ode = self._ode(piece, context, integrands)
            state = self.integrate(ode, state, piece, reverse)
        return state

    def _ode(self, piece: int, context: Tensor | None, integrands: Integrands | None) -> ODE:
        field = self.fields[piece]
        ode = field_ode(field, context)
        if integrands is None:
            return ode
        unchecked = 2 * integrands.penalties
        return ode._replace(
            derivative=lambda t, state: flow_slopes(field, t, state[0], context, integrands),
            motion=ode.derivative,
            per_row=ode.per_row if integrands.probe is None else (*ode.per_row, integrands.probe),
            integrals=1 + unchecked,
            unchecked=unchecked,
        )

    def _draw_noise(self, n: int) -> Tensor:
        if self.dim is None:
            raise InputError("to sample, pass CNF(..., dim=...) or give the field a `dim`")
        like = next(self.parameters(), self._like)
        return torch.randn(n, self.dim, dtype=like.dtype, device=like.device)

    def _check_points(self, x: Tensor, context: Tensor | None) -> None:
        if x.ndim != 2 or x.shape[1] != (self.dim or x.shape[1]):
            raise InputError(f"expected shape (batch, {self.dim or 'dim'}); got {tuple(x.shape)}")
        if context is not None and (context.ndim != 2 or len(context) not in (1, len(x))):
            raise InputError(f"the context needs 1 or {len(x)} rows; got {tuple(context.shape)}")
