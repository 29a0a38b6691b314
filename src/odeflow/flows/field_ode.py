"""Pose a field as a problem for the solver."""

from torch import Tensor, nn

from odeflow.dynamics.field import ClosedFormField, velocity
from odeflow.ode import ODE


def field_ode(field: nn.Module, context: Tensor | None = None) -> ODE:
    """dz/dt = field(t, z, context). The context is bound to this solve, and gets its gradient."""
    per_row = () if context is None else (context,)
    return ODE(
        lambda t, state: (velocity(field, t, state[0], context),),
        (*field.parameters(), *per_row),
        moments=field.moments if isinstance(field, ClosedFormField) else Tensor.unbind,
        per_row=per_row,
    )
