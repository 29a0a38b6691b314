"""Refuse a value of the wrong kind, which would fail obscurely or, like "no", count as true."""

from collections.abc import Callable
from typing import Any

from odeflow.errors import InputError
from odeflow.runs.checkpoints import Config


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))


def _is_range(value: Any) -> bool:
    return _list_of(_is_number)(value) and len(value) == 2 and 0 < value[0] < value[1]


def _optional(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value is None or fits(value)


# What a value must be, how to tell, and its keys. Other keys are checked where they are used.
KINDS: list[tuple[str, Callable[[Any], bool], str]] = [
    (
        "true or false",
        lambda value: isinstance(value, bool),
        "data.flip data.thesis_test gradient.seminorm logger.log_model model.dequantise "
        "model.standardise solver.warm_start trainer.plots",
    ),
    (
        "true, false or auto",
        lambda value: value == "auto" or isinstance(value, bool),
        "model.try_mixture",
    ),
    (
        "a list of positive whole numbers, such as [64,64]",
        lambda value: value == "auto" or _list_of(_is_size)(value),
        "dynamics.hidden model.hidden model.stem model.tail",
    ),
    ("a list of odd sizes", _optional(_list_of(_is_size)), "dynamics.kernels"),
    ("a list, such as [a,b]", _list_of(lambda tag: isinstance(tag, str)), "logger.tags"),
    ("a list, such as [-999,unknown]", lambda value: isinstance(value, list), "data.missing"),
    (
        "a name",
        _optional(lambda value: isinstance(value, str)),
        "data.encoding dynamics.name gradient.name logger.name tolerance.name trace.name",
    ),
    ("[lowest,highest], both positive", _is_range, "model.variance_range"),
    ("a number", _is_number, "model.dropout model.label_smoothing"),
    ("a positive whole number or null", _optional(_is_size), "trainer.threads"),
    ("a whole number, 0 or more", lambda value: value == 0 or _is_size(value), "data.split_seed"),
    (
        "a side or [height,width]",
        _optional(lambda value: _is_size(value) or _list_of(_is_size)(value)),
        "data.size",
    ),
]


def check_kinds(config: Config) -> None:
    for wanted, fits, keys in KINDS:
        for key in keys.split():
            group, name = key.split(".")
            settings = config.get(group, {})
            if name in settings and "_target_" not in settings and not fits(settings[name]):
                raise InputError(f"{key} must be {wanted}; got {settings[name]!r}")
