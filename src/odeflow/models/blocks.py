"""The block at a classifier's centre: an ODE solve, or its discrete twin."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from odeflow.dynamics.evolving import EvolvingField
from odeflow.dynamics.field import ClosedFormField
from odeflow.flows.field_ode import field_ode
from odeflow.ode import ODE, Integrator, Solver, State


class ODEBlock(Integrator):
    """x -> z(end_time), where dz/dt = field(t, z) and z(0) = x, for x of any shape.

    Source: Chen et al., "Neural Ordinary Differential Equations".
    """

    def __init__(
        self,
        field: nn.Module,
        solver: Solver | None = None,
        end_time: float = 1.0,
        compile: bool | str = "auto",
        *,
        eval_solver: Solver | None = None,
    ) -> None:
        # Convolutions gain nothing, and a user's field that counts its calls would compile anew.
        wanted = compile if isinstance(field, ClosedFormField) or compile != "auto" else False
        super().__init__(solver, eval_solver, end_time, compile=wanted)
        self.field = field

    def forward(self, x: Tensor) -> Tensor:
        return self.integrate(self._ode(), self._start(x))[0]

    def trajectory(self, x: Tensor, times: Sequence[float] | Tensor) -> Tensor:
        states = self.states_at(lambda _: self._ode(), self._start(x), [float(t) for t in times])
        return torch.stack([state[0] for state in states])

    def _start(self, x: Tensor) -> State:
        return (x, *self.field.initial_weights()) if isinstance(self.field, EvolvingField) else (x,)

    def _ode(self) -> ODE:
        if isinstance(self.field, EvolvingField):
            return ODE(self.field, tuple(self.field.parameters()))
        return field_ode(self.field)


class ResidualBlock(nn.Module):
    """x -> x + field(0, x): a ResNet block with exactly the ODE block's parameters."""

    def __init__(self, field: nn.Module) -> None:
        super().__init__()
        self.field = field

    def forward(self, x: Tensor) -> Tensor:
        return x + self.field(x.new_zeros(()), x)

    def trajectory(self, x: Tensor, times: Sequence[float] | Tensor) -> Tensor:
        return torch.stack([torch.lerp(x, self(x), float(time)) for time in times])
