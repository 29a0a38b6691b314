"""Settle which options a run uses, and refuse combinations that make no sense."""

import copy
from collections.abc import Iterable
from typing import Any

from odeflow.cli.overrides import DATA_PATHS, absolute
from odeflow.cli.plan.kinds import check_kinds
from odeflow.data.toys import CLASSES
from odeflow.dynamics.blocks import BLOCKS
from odeflow.errors import InputError, check_choice, check_positive
from odeflow.ode import Solver
from odeflow.runs.assembly import FIELDS, POSTERIORS, family_of
from odeflow.runs.checkpoints import Config
from odeflow.runs.plugins import accepted_keys
from odeflow.runs.sources import IMAGE_DATA, LOADER_KEYS, TABLE_DATA, source_class

SOLVER_GROUPS = ("solver", "tolerance", "gradient", "trace")
NETWORK_KEYS = ("dynamics", "eval_solver", "objective", "optimizer", "data.batch_size")
CLASSIFIER_DYNAMICS = ("conv", "evolving")
BASELINE_KEYS = "transform dequantise offsets transforms hidden"
MODEL_KEYS = {
    "cnf": "transform dequantise offsets flows end_time compile try_mixture",
    "node": "augment stem tail standardise label_smoothing end_time compile",
    "resnet": "augment stem tail standardise label_smoothing",
    "vae": "posterior flows rank end_time compile latent networks width dropout detail "
    "likelihood components samples warmup_steps variance_range standardise",
}
DEFAULT_MODEL = {"density": "cnf", "classifier": "node", "vae": "vae"}


class _Choices:
    """A composed config, and the keys of it that the user typed."""

    def __init__(self, config: Config, typed: set[str]) -> None:
        self.config, self.typed = copy.deepcopy(config), typed

    def typed_under(self, *keys: str) -> list[str]:
        return sorted(t for t in self.typed if any(f"{t}.".startswith(f"{key}.") for key in keys))

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        if typed := self.typed_under(*keys):
            raise InputError(f"{typed[0]} does not apply to {reason}")

    def drop(self, keys: Iterable[str], reason: str) -> None:
        """Refuse keys that were typed; forget those that came from a default or a preset."""
        for key in keys:
            self.refuse([key], reason)
            group, _, name = key.rpartition(".")
            (self.config.get(group, {}) if group else self.config).pop(name, None)

    def keep_only(self, group: str, accepted: Iterable[str], reason: str) -> None:
        extra = set(self.config[group]) - {"name", *accepted}
        self.drop([f"{group}.{key}" for key in extra], reason)


def settle_choices(composed: Config, typed: set[str]) -> Config:
    choices = _Choices(composed, typed)
    config = choices.config
    config.pop("study", None)
    check_kinds(config)
    check_positive("seed", config["seed"], whole=True, zero=True)
    family, model = family_of(config), config["model"]
    _settle_data(choices, family)
    named = _settle_model(choices, family)
    is_continuous = model["name"] in ("cnf", "node") or model.get("posterior") == "cnf"
    if model["name"] == "cnf":
        _settle_objective(choices)
        _settle_mixture(choices)
    else:
        if config["objective"]["name"] != "likelihood" or len(choices.typed_under("objective")) > 1:
            choices.refuse(["objective"], named)
        config["objective"] = {"name": "likelihood"}
    if family == "classifier":
        choices.drop(["trace"], named)
    if is_continuous:
        _settle_solvers(choices)
    else:
        choices.drop([*SOLVER_GROUPS, "eval_solver", "model.end_time", "model.compile"], named)
    if is_continuous or family == "classifier":
        _settle_dynamics(choices, family)
    else:
        choices.drop(["dynamics"], named)
    return config


def _settle_model(choices: _Choices, family: str) -> str:
    """Drop the model's idle keys, and return how to name it in a refusal."""
    model = choices.config["model"]
    named = f"model={model['name']}"
    choices.keep_only("model", MODEL_KEYS.get(model["name"], BASELINE_KEYS).split(), named)
    if family != "vae":
        return named
    if model["networks"] == "gated":
        choices.drop(["model.width", "model.dropout", "model.detail"], "model.networks=gated")
    if model["likelihood"] != "logistic":
        choices.drop(["model.components"], f"model.likelihood={model['likelihood']}")
    posterior = check_choice("model.posterior", model["posterior"], POSTERIORS)
    idle = {"cnf": [], "gaussian": ["model.rank", "model.flows"]}.get(posterior, ["model.rank"])
    choices.drop(idle, f"model.posterior={posterior}")
    return named if posterior == "cnf" else f"model.posterior={posterior}"


def _settle_data(choices: _Choices, family: str) -> None:
    data, model = choices.config["data"], choices.config["model"]["name"]
    if "_target_" in data:
        data.setdefault("batch_size", "auto")
        return
    name = data["name"]
    loader_keys = LOADER_KEYS if name in IMAGE_DATA else ["batch_size"]
    choices.keep_only("data", {*loader_keys, *accepted_keys(source_class(name))}, f"data={name}")
    if name not in IMAGE_DATA:
        image_keys = ["model.stem", "model.tail", "model.standardise", "dynamics.kernels"]
        choices.drop(image_keys, f"data={name}, which has no images")
    suits = {
        "density": name not in (*IMAGE_DATA, *CLASSES),
        "classifier": name in (*CLASSES, "table", "images", "mnist", "cifar10"),
        "vae": name in IMAGE_DATA,
    }
    if not suits[family]:
        others = " or ".join(f"model={DEFAULT_MODEL[other]}" for other in suits if suits[other])
        raise InputError(f"model={model} cannot be trained on data={name}, which suits {others}")
    if family == "density":
        choices.drop(["data.target"], f"model={model}: use model=node, or data.context=[...]")
    elif name == "table":
        choices.drop(["data.context"], f"model={model}: its inputs are data.columns")
        if data["target"] is None:
            raise InputError(f"model={model} needs a column to predict: add data.target=NAME")
    for key in (path.removeprefix("data.") for path in DATA_PATHS):
        if key in data:
            data[key] = absolute(data[key])


def _settle_objective(choices: _Choices) -> None:
    config = choices.config
    objective, is_stacked = config["objective"], config["model"]["flows"] != 1
    is_trace_free = config["dynamics"].get("name") == "divergence_free"
    penalties = ["objective.kinetic", "objective.jacobian"]
    wants_solver = choices.typed_under(*SOLVER_GROUPS, *penalties)
    if is_trace_free:
        choices.drop([*penalties, "trace"], "dynamics=divergence_free, which has no trace")
    needs_likelihood = is_stacked or is_trace_free
    is_inherited = "objective" not in choices.typed and objective["name"] == "flow_matching"
    if objective["name"] == "auto" or is_inherited:
        objective["name"] = "likelihood" if wants_solver or needs_likelihood else "flow_matching"
    named = f"objective={objective['name']}"
    if objective["name"] == "likelihood":
        choices.drop(["objective.time_power"], named)
    if objective["name"] != "staged":
        choices.drop(["objective.likelihood_share"], named)
    if objective["name"] != "likelihood" and needs_likelihood:
        flow = "a stacked CNF (model.flows)" if is_stacked else "dynamics=divergence_free"
        raise InputError(f"{named} does not apply to {flow}, which trains by likelihood only")
    if objective["name"] == "flow_matching":
        reason = f"{named}, which trains without a solver: use objective=likelihood, or eval_solver"
        choices.refuse(SOLVER_GROUPS, reason)
        choices.drop([*penalties, "tolerance", "trainer.max_evaluations"], reason)
        config["trainer"]["max_evaluations"] = None


def _settle_mixture(choices: _Choices) -> None:
    config = choices.config
    model, data = config["model"], config["data"]
    is_plain = model["end_time"] == 1 and model["transform"] in ("auto", "quantile")
    is_matched = config["objective"]["name"] == "flow_matching"
    if not (is_plain and is_matched and data.get("name") in TABLE_DATA) or data.get("context"):
        if model["try_mixture"] is True:
            raise InputError(
                "model.try_mixture applies only to flow matching on data=table with no context, "
                "model.transform=quantile and model.end_time=1"
            )
        model["try_mixture"] = False
    elif model["try_mixture"] == "auto":
        # Whoever chooses a field, a solver or how to train wants the figures of that choice.
        names = {config["dynamics"].get("name"), config["eval_solver"]["method"]}
        if names != {"auto"} or choices.typed_under(*NETWORK_KEYS):
            model["try_mixture"] = False


def _settle_solvers(choices: _Choices) -> None:
    config = choices.config
    for group in ("solver", "eval_solver"):
        if config[group]["method"] == "auto":
            # At the other models' loose tolerances, a solve is too short for adams to gain.
            config[group]["method"] = "adams" if config["model"]["name"] == "cnf" else "dopri5"
        method = config[group]["method"]
        if Solver(method).adaptive:
            choices.drop([f"{group}.steps"], f"{group}={method}, which is adaptive")
        else:
            keys = [f"{group}.{key}" for key in ("rtol", "atol", "norm", "warm_start")]
            choices.drop(keys, f"{group}={method}, which takes {group}.steps fixed steps")
    if config["solver"]["method"] == "implicit" and not choices.typed_under("eval_solver"):
        config["eval_solver"]["method"] = "implicit"
    if "steps" in config["solver"]:
        reason = f"solver={config['solver']['method']}, which has no tolerance"
        if config.get("tolerance", {}).get("name") != "constant":
            choices.drop(["tolerance"], reason)
        choices.drop(["gradient.seminorm"], reason)
    options = {
        "gradient": {"adjoint": ["seminorm"], "backprop": ["memory_gb"]},
        "trace": {"auto": ["noise"], "hutchinson": ["noise"]},
        "tolerance": {
            "exponential": ["warmup_steps", "start_rtol", "start_atol"],
            "adaptive": ["interval", "error_share", "max_rtol"],
        },
    }
    for group, keys_of in options.items():
        if group in config:
            name = config[group]["name"]
            choices.keep_only(group, keys_of.get(name, ()), f"{group}={name}")


def _settle_dynamics(choices: _Choices, family: str) -> None:
    config = choices.config
    dynamics: dict[str, Any] = config["dynamics"]
    if "_target_" in dynamics:
        return
    is_foreign = "_target_" in config["data"]
    has_images = config["data"].get("name") in IMAGE_DATA
    if dynamics["name"] == "auto":
        if family == "classifier":
            dynamics["name"] = "conv" if has_images else "concat"
        else:
            is_matched = family == "density" and config["objective"]["name"] != "likelihood"
            dynamics["name"] = "residual" if is_matched else "concatsquash"
    name, model = dynamics["name"], config["model"]
    unfit = {
        "density": name in CLASSIFIER_DYNAMICS,
        "classifier": name == "evolving" and model["name"] == "resnet",
        "vae": name not in BLOCKS,
    }
    if unfit[family]:
        raise InputError(f"dynamics={name} does not apply to model={model['name']}")
    if (
        family == "classifier"
        and not is_foreign
        and name != "evolving"
        and has_images != (name == "conv")
    ):
        raise InputError(f"dynamics={name} does not apply to data={config['data']['name']}")
    if name == "evolving":
        if dynamics["version"] == "auto":
            dynamics["version"] = (
                2 if dynamics["kernel"] != "dirac" or dynamics["penalty"] != "auto" else 1
            )
        if dynamics["version"] == 1:
            choices.drop(["dynamics.kernel", "dynamics.penalty"], "dynamics.version=1")
        if dynamics.get("kernel") != "exponential":
            choices.drop(["dynamics.rate"], "any but dynamics.kernel=exponential")
    if name in FIELDS:
        choices.keep_only("dynamics", accepted_keys(FIELDS[name]), f"dynamics={name}")
    if name == "blend" and model.get("end_time", 1) != 1:
        choices.refuse(["model.end_time"], "dynamics=blend, which blends from t = 0 to t = 1")
        model["end_time"] = 1.0
