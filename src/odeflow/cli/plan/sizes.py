"""Replace each `auto` with a value that suits the data. docs/configuration.md has the rules."""

import math
from typing import Any

from odeflow.data.splits import Splits
from odeflow.errors import check_positive
from odeflow.flows.flow_matching import TIME_POWER
from odeflow.ode.solver import TIGHT_TOLERANCE
from odeflow.runs.assembly import family_of
from odeflow.runs.checkpoints import Config
from odeflow.runs.sources import TABLE_DATA
from odeflow.training.devices import fastest_precision

Defaults = dict[str, Any]

# The thesis's tolerances for its two solvers; lower orders need looser ones to be affordable.
TOLERANCES = {"ah2": 1e-3, "bosh3": 1e-3}


def settle_sizes(config: Config, splits: Splits) -> Config:
    rules = {"density": _density, "classifier": _classifier, "vae": _vae}[family_of(config)]
    _fill(config, rules(config, splits))
    trainer = config["trainer"]
    check_positive("trainer.max_steps", steps := trainer["max_steps"], whole=True)
    _fill(
        config,
        {
            "trainer.val_check_interval": math.ceil(steps / 8),
            # A row costs W&B over a millisecond.
            "trainer.log_every_n_steps": max(_between(1, steps / 50, 20), steps // 400),
            "trainer.average_steps": 0,
            "trainer.patience": 3,
            "tolerance.warmup_steps": steps,
            "optimizer.name": "adamw",
            "optimizer.weight_decay": 0.01,
            "optimizer.clip": None,
            "trainer.precision": "32-true",
            "solver.rtol": TOLERANCES.get(config.get("solver", {}).get("method"), 1e-4),
            "eval_solver.rtol": TIGHT_TOLERANCE,
        },
    )
    for group in ("solver", "eval_solver"):
        _fill(config, {f"{group}.atol": config.get(group, {}).get("rtol") or 1e-5})
    return config


def _fill(config: Config, defaults: Defaults) -> None:
    for key, value in defaults.items():
        group, name = key.split(".")
        if config.get(group, {}).get(name) == "auto":
            config[group][name] = value


def _between(low: float, value: float, high: float, unit: int = 1) -> int:
    return round(max(low, min(value, high)) / unit) * unit


def _steps(config: Config, default: int) -> int:
    steps = config["trainer"]["max_steps"]
    return steps if isinstance(steps, int) else default


def _density(config: Config, splits: Splits) -> Defaults:
    rows, dim = splits.train.x.shape
    is_table = config["data"].get("name") in (*TABLE_DATA, None)
    shared: Defaults = {
        "model.transform": "quantile" if is_table else "standardise",
        "optimizer.clip": 1.0,
    }
    if config["model"]["name"] != "cnf":
        return shared | {
            "data.batch_size": _between(32, rows / 8, 256),
            "trainer.max_steps": _between(300, rows / 7.5, 5_000, 100),
            "optimizer.name": "soap",
            "optimizer.lr": 6e-3,
            "optimizer.weight_decay": 0.2,
        }
    is_tiny = rows < 600
    width = _between(32, 2 * dim, 512, 32) if is_tiny else _between(64, 3 * dim, 512, 32)
    residual = [width] * (2 if is_tiny else 4)
    shapes = {"residual": residual, "universal": [width], "divergence_free": [2 * width]}
    shared |= {
        "dynamics.hidden": shapes.get(config["dynamics"].get("name"), [2 * width] * 2),
        "dynamics.activation": "silu",
        # With fewer rows or more columns, a mixture cannot afford the components that it needs.
        "model.try_mixture": rows >= 5_000 and dim <= 12,
        "optimizer.name": "soap",
        "optimizer.lr": 1e-2,
        "optimizer.weight_decay": round(min(0.3, max(0.01, 800 / rows - 0.04)), 2),
    }
    if config["objective"]["name"] == "likelihood":
        return shared | {
            "data.batch_size": _between(32, rows / 4, 256),
            "trainer.max_steps": _between(100, rows / 15, 1_000, 100),
        }
    most = 2_800 if dim <= 2 else 3_000 * max(1, rows * dim / 3e5) ** 0.4
    # The small field of a tiny table learns slowly, and overfits late.
    steps = _steps(config, 800 if is_tiny else _between(300, 250 + rows / 6, most, 100))
    shared |= {
        "data.batch_size": _between(128, rows / 4, 512, 64),
        "objective.time_power": TIME_POWER,
    }
    if dim <= 2 and rows >= 100_000:
        # Nothing overfits here. What is left is gradient noise, and how modes part at middle times.
        shared |= {"data.batch_size": 2_048, "optimizer.lr": 2e-2, "objective.time_power": 1.3}
        if config["dynamics"].get("name") == "residual":
            shared["dynamics.hidden"] = [32] * 5
    return shared | {
        "trainer.max_steps": steps,
        # Small data overfit within a few hundred steps, and are cheap to validate.
        "trainer.val_check_interval": math.ceil(steps / (10 if rows < 5_000 else 5)),
        "trainer.patience": 5 if is_tiny else 3,
        "trainer.average_steps": steps // 25,
    }


def _classifier(config: Config, splits: Splits) -> Defaults:
    rows, name = len(splits.train.x), config["dynamics"].get("name")
    method = config.get("solver", {}).get("method")
    shared = {
        "solver.rtol": 1e-2 if method == "ah2" else 1e-3,
        "eval_solver.rtol": 1e-3 if splits.train.x.ndim == 4 else 1e-4,
        "dynamics.penalty": 1e-5,
        "optimizer.clip": 5.0,
    }
    if splits.train.x.ndim == 4:
        batch = _between(16, rows / 8, 128, 16)
        # Stages halve the image until the ODE block works on about 8 x 8 pixels.
        stages = _between(1, math.log2(max(splits.train.x.shape[2:]) / 8), 6)
        precision = fastest_precision(config["strategy"])
        # Muon works in bfloat16 whatever the precision, so it is slow where that is emulated.
        chosen = config["optimizer"]["name"]
        is_muon = chosen == "muon" or (chosen == "auto" and precision == "bf16-mixed")
        return shared | {
            "model.stem": [min(32 * 2**stage, 64) for stage in range(stages)],
            "model.tail": [128],
            "dynamics.hidden": [32],
            "dynamics.activation": "silu",
            "data.batch_size": batch,
            "trainer.max_steps": _between(200, 3 * rows / batch, 5_000, 100),
            "trainer.precision": precision,
            "optimizer.name": "muon" if is_muon else "adamw",
            "optimizer.lr": 6e-3 if is_muon else 3e-3,
        }
    shapes = {"residual": [64] * 2, "universal": [16], "divergence_free": [128]}
    steps = _steps(config, _between(200, 8 * math.sqrt(rows), 4_000, 100))
    return shared | {
        "dynamics.hidden": shapes.get(name, [64, 64]),
        # On separable classes an unbounded field drives the state to 1e7, and the loss spikes.
        "dynamics.activation": "relu" if name == "universal" else "tanh",
        "data.batch_size": _between(32, rows / 8, 256, 32),
        "trainer.max_steps": steps,
        "trainer.val_check_interval": math.ceil(steps / 20),
        "trainer.patience": 8,
        "optimizer.lr": 1e-2,
    }


def _vae(config: Config, splits: Splits) -> Defaults:
    rows = len(splits.train.x)
    steps = _steps(config, _between(300, 50 * math.sqrt(rows), 5_000, 100))
    return {
        "model.flows": {"planar": 8, "iaf": 2}.get(config["model"]["posterior"], 1),
        "model.warmup_steps": steps // 20,
        "dynamics.hidden": [64, 64],
        "dynamics.activation": "softplus",
        "solver.rtol": 1e-2 if config.get("solver", {}).get("method") == "ah2" else 1e-3,
        "eval_solver.rtol": 1e-4,
        "data.batch_size": _between(16, rows / 48, 64, 16),
        "trainer.max_steps": steps,
        "trainer.precision": fastest_precision(config["strategy"]),
        "optimizer.lr": 1e-2,
        "optimizer.weight_decay": 0.1,
        "optimizer.clip": 1_000.0,
    }
