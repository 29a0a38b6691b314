"""Neural ODEs that are fast and right by default.

Names load on first use, so `import odeflow` costs nothing and pulls in neither Lightning nor Hydra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from odeflow.dynamics.conv import ConvField as ConvField
    from odeflow.dynamics.evolving import EvolvingField as EvolvingField
    from odeflow.dynamics.mlp import MLPField as MLPField
    from odeflow.dynamics.residual import ResidualField as ResidualField
    from odeflow.errors import InputError as InputError
    from odeflow.errors import OdeflowError as OdeflowError
    from odeflow.flows.cnf import CNF as CNF
    from odeflow.flows.flow_matching import flow_matching_losses as flow_matching_losses
    from odeflow.models.blocks import ODEBlock as ODEBlock
    from odeflow.ode import ODE as ODE
    from odeflow.ode import Solver as Solver
    from odeflow.ode import SolverError as SolverError
    from odeflow.ode import SolveStats as SolveStats
    from odeflow.ode import record_solves as record_solves
    from odeflow.runs.loading import load as load

__version__ = "0.1.0.dev0"

_HOMES = {
    "CNF": "flows.cnf",
    "ConvField": "dynamics.conv",
    "EvolvingField": "dynamics.evolving",
    "InputError": "errors",
    "MLPField": "dynamics.mlp",
    "ODE": "ode",
    "ODEBlock": "models.blocks",
    "OdeflowError": "errors",
    "ResidualField": "dynamics.residual",
    "SolveStats": "ode",
    "Solver": "ode",
    "SolverError": "ode",
    "flow_matching_losses": "flows.flow_matching",
    "load": "runs.loading",
    "record_solves": "ode",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'odeflow' has no attribute {name!r}")
    return getattr(import_module(f"odeflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
