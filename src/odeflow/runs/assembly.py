"""Build the model that a run's resolved settings and data schema describe."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from odeflow.data.tables.schema import Column, Schema
from odeflow.dynamics.amortised import AmortisedField
from odeflow.dynamics.blocks import BLOCKS
from odeflow.dynamics.conv import ConvField
from odeflow.dynamics.divergence_free import DivergenceFreeField
from odeflow.dynamics.evolving import EvolvingField
from odeflow.dynamics.mixture import MixtureField
from odeflow.dynamics.mlp import MLPField
from odeflow.dynamics.residual import ResidualField
from odeflow.dynamics.universal import UniversalField
from odeflow.errors import check_choice, check_positive
from odeflow.flows import discrete
from odeflow.flows.cnf import CNF
from odeflow.flows.columns import ColumnTransform
from odeflow.flows.trace_free import TraceFreeFlow
from odeflow.models.blocks import ODEBlock, ResidualBlock
from odeflow.models.classifier import Classifier
from odeflow.models.density import DensityModel
from odeflow.models.features import Features
from odeflow.models.model import Model
from odeflow.models.vae import VAE, posteriors
from odeflow.models.vae.likelihoods import make_likelihood
from odeflow.models.vae.networks import FEATURES, gated_networks, light_networks
from odeflow.ode import Solver
from odeflow.runs.checkpoints import Config
from odeflow.runs.plugins import construct, find_class

FIELDS: dict[str, type[nn.Module]] = {
    **dict.fromkeys(BLOCKS, MLPField),
    "residual": ResidualField,
    "universal": UniversalField,
    "divergence_free": DivergenceFreeField,
    "conv": ConvField,
    "mixture": MixtureField,
}
EVOLUTION_KEYS = ("version", "kernel", "rate", "penalty")
POSTERIORS = ("gaussian", "planar", "iaf", "cnf")
FAMILIES = {
    **dict.fromkeys(["cnf", *discrete.KINDS], "density"),
    **dict.fromkeys(["node", "resnet"], "classifier"),
    "vae": "vae",
}


def family_of(config: Config) -> str:
    return FAMILIES[check_choice("model", config["model"]["name"], FAMILIES)]


def build_model(config: Config, schema: dict[str, Any]) -> Model:
    builders = {"density": _density, "classifier": _classifier, "vae": _vae}
    return builders[family_of(config)](config, schema)


def build_solvers(config: Config) -> dict[str, Any]:
    """The `solver` and `eval_solver` arguments of an Integrator."""
    gradient = dict(config["gradient"])
    solver = Solver(**config["solver"], gradient=gradient.pop("name"), **gradient)
    return {"solver": solver, "eval_solver": Solver(**config["eval_solver"])}


def _field(dynamics: Config, dim: int, context_dim: int = 0) -> nn.Module:
    if "_target_" in dynamics:
        make = find_class(dynamics["_target_"], nn.Module)
        return construct(make, dynamics, dim=dim, context_dim=context_dim)
    name = check_choice("dynamics", dynamics["name"], FIELDS)
    return construct(FIELDS[name], dynamics, dim=dim, block=name, context_dim=context_dim)


def _cnf(config: Config, fields: Sequence[nn.Module], dim: int) -> CNF:
    model, trace = config["model"], config.get("trace", {"name": "exact"})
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
    flow: CNF | TraceFreeFlow | discrete.DiscreteFlow
    if model["name"] == "cnf":
        check_positive("model.flows", model["flows"], whole=True)
        fields = [_field(config["dynamics"], dim, context_dim) for _ in range(model["flows"])]
        if isinstance(fields[0], DivergenceFreeField):
            flow = TraceFreeFlow([_cnf(config, [field], dim) for field in fields], dim)
        else:
            flow = _cnf(config, fields, dim)
    else:
        sizes = (dim, context_dim, model["transforms"], model["hidden"])
        flow = discrete.DiscreteFlow(model["name"], *sizes)
    transform = ColumnTransform(dim, model["transform"], model["dequantise"])
    return DensityModel(flow, transform, context, constants, model["offsets"])


def _classifier(config: Config, stored: dict[str, Any]) -> Classifier:
    model, dynamics = config["model"], config["dynamics"]

    def make_block(dim: int) -> ODEBlock | ResidualBlock:
        if dynamics.get("name") == "evolving":
            inner = {key: value for key, value in dynamics.items() if key not in EVOLUTION_KEYS}
            inner["name"] = "conv" if "image" in stored else "concat"
            law = {key: dynamics[key] for key in EVOLUTION_KEYS if key in dynamics}
            field: nn.Module = EvolvingField(_field(inner, dim), **law)
        else:
            field = _field(dynamics, dim)
        if model["name"] == "resnet":
            return ResidualBlock(field)
        return ODEBlock(
            field, end_time=model["end_time"], compile=model["compile"], **build_solvers(config)
        )

    if "image" in stored:
        shape, classes = stored["image"]["shape"], len(stored["image"]["classes"])
        stages = {key: model[key] for key in ("augment", "stem", "tail", "standardise")}
        return Classifier.for_images(shape, classes, make_block, **stages)
    schema = Schema.from_dict(stored["table"])
    assert schema.target and schema.target.categories
    classes = len(schema.target.categories)
    return Classifier.for_vectors(_features(schema.columns), classes, make_block, model["augment"])


def _vae(config: Config, stored: dict[str, Any]) -> VAE:
    model, shape = config["model"], stored["image"]["shape"]
    check_positive("model.latent", latent := model["latent"], whole=True)
    likelihood = make_likelihood(model["likelihood"], model.get("components", 1))
    sizes = (shape, latent, shape[0] * likelihood.size)
    if check_choice("model.networks", model["networks"], ["light", "gated"]) == "gated":
        networks = gated_networks(*sizes)
    else:
        networks = light_networks(*sizes, model["width"], model["dropout"], model["detail"])
    options = {key: model[key] for key in ("samples", "variance_range", "standardise")}
    return VAE(shape, latent, networks, _posterior(config, latent), likelihood, **options)


def _posterior(config: Config, latent: int) -> nn.Module:
    model = config["model"]
    kind = check_choice("model.posterior", model["posterior"], POSTERIORS)
    if kind == "gaussian":
        return posteriors.Gaussian()
    check_positive("model.flows", flows := model["flows"], whole=True)
    if kind != "cnf":
        make = posteriors.Planar if kind == "planar" else posteriors.InverseAutoregressive
        return make(latent, FEATURES, flows)
    dynamics = config["dynamics"]

    def field() -> nn.Module:
        if "_target_" in dynamics:
            return _field(dynamics, latent, FEATURES)
        offered = {"dim": latent, "block": dynamics["name"], "rank": model["rank"]}
        return construct(AmortisedField, dynamics, **offered)

    gain = 1.0 if model["networks"] == "gated" else FEATURES**-0.5
    stack = [_cnf(config, [field()], latent) for _ in range(flows)]
    return posteriors.Continuous(stack, FEATURES, gain)
