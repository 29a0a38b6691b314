"""Replace each `auto` with a value that suits the data. docs/configuration.md has the rules."""

import math
from typing import Any

from odeflow.data.splits import Splits
from odeflow.errors import check_positive
from odeflow.runs.assembly import family_of
from odeflow.runs.checkpoints import Config

Defaults = dict[str, Any]

# The thesis's tolerances for its two solvers; lower orders need looser ones to be affordable.
TOLERANCES = {"ah2": 1e-3, "bosh3": 1e-3}


def settle_sizes(config: Config, splits: Splits) -> Config:
    rules = {"density": _density}[family_of(config)]
    _fill(config, rules(config, splits))
    trainer = config["trainer"]
    check_positive("trainer.max_steps", steps := trainer["max_steps"], whole=True)
    _fill(
        config,
        {
            "trainer.val_check_interval": math.ceil(steps / 8),
            "trainer.log_every_n_steps": max(1, steps // 400),
            "trainer.average_steps": 0,
            "trainer.patience": 3,
            "tolerance.warmup_steps": steps,
            "optimizer.name": "adamw",
            "optimizer.weight_decay": 0.01,
            "optimizer.clip": None,
            "solver.rtol": TOLERANCES.get(config.get("solver", {}).get("method"), 1e-4),
            "eval_solver.rtol": 1e-5,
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
    is_table = config["data"].get("name") in ("table", "power", "miniboone", None)
    shared = {"model.transform": "quantile" if is_table else "standardise", "optimizer.clip": 1.0}
    if config["model"]["name"] != "cnf":
        return shared | {
            "data.batch_size": _between(32, rows / 8, 256),
            "trainer.max_steps": _between(300, rows / 4, 5_000, 100),
            "optimizer.lr": 3e-3,
        }
    is_residual = config["dynamics"].get("name") == "residual"
    width = _between(64, 3 * dim, 512, 32)
    shared |= {
        "dynamics.hidden": [width] * 4 if is_residual else [2 * width] * 2,
        "dynamics.activation": "silu",
        "optimizer.name": "soap",
        "optimizer.lr": 1e-2,
    }
    if config["objective"]["name"] == "likelihood":
        return shared | {
            "data.batch_size": _between(32, rows / 4, 256),
            "trainer.max_steps": _between(100, rows / 15, 1_000, 100),
        }
    steps = _steps(config, _between(400, 32 * math.sqrt(rows), 4_000 * max(1, (rows * dim / 2e6) ** 0.5), 100))
    return shared | {
        "data.batch_size": _between(128, rows / 4, 512, 64),
        "trainer.max_steps": steps,
        "trainer.average_steps": steps // 50,
    }
