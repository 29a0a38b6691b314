"""Users' own classes, named by `_target_`."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from odeflow.errors import InputError

Made = TypeVar("Made")


def find_class(target: str, base: type[Made]) -> type[Made]:
    """Import a subclass of `base`. Nothing else is ever called, whatever a checkpoint names."""
    try:
        found = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {target} ({error}): put it on PYTHONPATH") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"_target_ {target} is not a subclass of {base.__name__}")
    return found


def accepted_keys(make: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(make).parameters)


def construct(make: Callable[..., Made], settings: dict[str, Any], **offered: Any) -> Made:
    """Call `make` with a config group's settings, and those of `offered` that it asks for."""
    arguments = {key: value for key, value in offered.items() if key in accepted_keys(make)}
    arguments |= {key: value for key, value in settings.items() if key not in ("name", "_target_")}
    try:
        inspect.signature(make).bind(**arguments)
    except TypeError as error:
        raise InputError(f"the settings do not fit {make.__name__}: {error}") from None
    return make(**arguments)
