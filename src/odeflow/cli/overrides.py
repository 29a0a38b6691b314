"""Let paths and column names stand in overrides as typed, and apply overrides to a stored run."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from odeflow.errors import InputError

if TYPE_CHECKING:
    from odeflow.runs.checkpoints import Record

DATA_PATHS = ("data.path", "data.val_path", "data.test_path")
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
TEXTS = ("data.target", "data.sheet", "data.delimiter", "data.decimal", "logger.run_name")
LISTS = ("data.columns", "data.context", "data.missing")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quote_override(override: str, multirun: bool) -> str:
    """Hydra's grammar rejects commas, brackets, `=`, `~` and accents unless they are quoted."""
    left, equals, value = override.partition("=")
    key = key_of(override)
    is_quoted = len(value) > 1 and value[0] in "'\"" and value[-1] == value[0]
    if (
        not equals
        or is_quoted
        or value == "null"
        or key not in DATA_PATHS + FOLDERS + TEXTS + LISTS
    ):
        return override
    if key in FOLDERS:
        return f"{left}={_quote(os.path.expanduser(value), interpolate=True)}"
    if key in LISTS:
        if multirun and not (value.startswith("[") and value.count("[") == 1):
            return override
        inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        if any(name.strip()[:1] in ("'", '"') for name in inner.split(",")):
            return override
        return f"{left}=[{','.join(_quote(n.strip()) for n in inner.split(',') if n.strip())}]"
    is_one = not multirun or value == "," or os.path.exists(os.path.expanduser(value))
    return f"{left}={','.join(map(_quote, [value] if is_one else value.split(',')))}"


def _quote(text: str, interpolate: bool = False) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(
        text if interpolate else text.replace("${", r"\${"), Quote.single
    ).with_quotes()


def parse_overrides(
    overrides: Sequence[str], allowed: Sequence[str], command: str
) -> dict[str, Any]:
    """The values of overrides whose keys are, or lie under, one of `allowed`."""
    values = {}
    for override in overrides:
        key = key_of(override)
        if "=" not in override or not any(f"{key}.".startswith(f"{name}.") for name in allowed):
            raise InputError(f"{command} does not take {key}; it takes {', '.join(allowed)}")
        values[key] = _parse_value(override)
    return values


def _parse_value(override: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException
    from omegaconf import OmegaConf

    try:
        value = OverridesParser.create().parse_override(quote_override(override, False)).value()
        return OmegaConf.to_object(OmegaConf.create([value]))[0]  # type: ignore[index]
    except (HydraException, ValueError):
        raise InputError(f"cannot read the override {override}") from None


def with_overrides(record: "Record", values: dict[str, Any]) -> "Record":
    """A stored run's record with new values. `GROUP=NAME` chooses a solver or a strategy."""
    config = copy.deepcopy(record.config)
    for key, value in sorted(values.items()):
        group, _, name = key.partition(".")
        if group not in config:
            raise InputError(f"{group} does not apply to this run")
        if key == "eval_solver":
            config[group] |= {"method": value, "steps": None}
        elif key == "strategy":
            config[group] = {"name": value, "devices": "auto"}
        elif name not in config[group] and key != "eval_solver.steps":
            raise InputError(f"{key} does not apply to this run")
        else:
            config[group][name] = absolute(value) if key in DATA_PATHS else value
    return replace(record, config=config)


def absolute(path: Any) -> str | None:
    return None if path is None else os.path.abspath(os.path.expanduser(str(path)))
