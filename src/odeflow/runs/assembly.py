"""Build the model that a run's resolved settings and data schema describe."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import nn

from odeflow.data.tables.schema import Column, Schema
from odeflow.dynamics.blocks import BLOCKS
from odeflow.dynamics.mlp import MLPField
from odeflow.dynamics.residual import ResidualField
from odeflow.errors import check_choice, check_positive
from odeflow.flows import discrete
from odeflow.flows.cnf import CNF
from odeflow.flows.columns import ColumnTransform
from odeflow.models.density import DensityModel
from odeflow.models.features import Features
from odeflow.models.model import Model
from odeflow.ode import Solver
from odeflow.runs.checkpoints import Config
from odeflow.runs.plugins import construct, find_class

FIELDS: dict[str, type[nn.Module]] = {
    **dict.fromkeys(BLOCKS, MLPField),
    "residual": ResidualField,
}
FAMILIES = {
    **dict.fromkeys(["cnf", *discrete.KINDS], "density"),
    **dict.fromkeys(["node", "resnet"], "classifier"),
    "vae": "vae",
}


def family_of(config: Config) -> str:
    return FAMILIES[check_choice("model", config["model"]["name"], FAMILIES)]


def build_model(config: Config, schema: dict[str, Any]) -> Model:
    return {"density": _density}[family_of(config)](config, schema)


def build_solvers(config: Config) -> dict[str, Any]:
    """The `solver` and `eval_solver` arguments of an Integrator."""
    gradient = config["gradient"]
    solver = Solver(
        **config["solver"], gradient=gradient["name"], seminorm=gradient.get("seminorm", False)
    )
    return {"solver": solver, "eval_solver": Solver(**config["eval_solver"])}


def _field(dynamics: Config, dim: int, context_dim: int = 0) -> nn.Module:
    if "_target_" in dynamics:
        make = find_class(dynamics["_target_"], nn.Module)
        return construct(make, dynamics, dim=dim, context_dim=context_dim)
    name = check_choice("dynamics", dynamics["name"], FIELDS)
    return construct(FIELDS[name], dynamics, dim=dim, block=name, context_dim=context_dim)


def _cnf(config: Config, fields: Sequence[nn.Module], dim: int) -> CNF:
    model, trace = config["model"], config["trace"]
    return CNF(
        fields,
        end_time=model["end_time"],
        trace=trace["name"],
        compile=model["compile"],
        noise=trace.get("noise", "rademacher"),
        dim=dim,
        **build_solvers(config),
    )


def _features(columns: Sequence[Column]) -> Features:
    return Features([len(column.categories or ()) for column in columns])


def _density(config: Config, stored: dict[str, Any]) -> DensityModel:
    model, schema = config["model"], Schema.from_dict(stored["table"])
    constants = [column.constant for column in schema.columns]
    dim = constants.count(None)
    context = _features(schema.context) if schema.context else None
    context_dim = context.dim if context else 0
    flow: CNF | discrete.DiscreteFlow
    if model["name"] == "cnf":
        check_positive("model.flows", model["flows"], whole=True)
        field = partial(_field, config["dynamics"], dim, context_dim)
        flow = _cnf(config, [field() for _ in range(model["flows"])], dim)
    else:
        sizes = (dim, context_dim, model["transforms"], model["hidden"])
        flow = discrete.DiscreteFlow(model["name"], *sizes)
    transform = ColumnTransform(dim, model["transform"], model["dequantise"])
    return DensityModel(flow, transform, context, constants, model["offsets"])
