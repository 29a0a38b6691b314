"""The errors that odeflow raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class OdeflowError(Exception):
    """A failure whose message names the cause and what to change."""


class InputError(OdeflowError, ValueError):
    """A setting, argument or file that cannot be used as given."""


def check_choice(setting: str, value: str, choices: Iterable[str]) -> str:
    if value not in (choices := tuple(choices)):
        raise InputError(f"{setting} must be one of {', '.join(choices)}; got {value!r}")
    return value


def check_positive(setting: str, value: float, *, whole: bool = False, zero: bool = False) -> None:
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and (value > 0 or (zero and value == 0)) and value < float("inf")):
        kind = "whole number" if whole else "number"
        wanted = f"a {kind}, 0 or more" if zero else f"a positive {kind}"
        raise InputError(f"{setting} must be {wanted}; got {value!r}")


def import_extra(module: str, extra: str, needed_for: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{needed_for} needs {module}: run `pip install '.[{extra}]'` in odeflow's checkout"
        ) from error


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. It is no Exception, so that it ends a whole sweep and not just one job."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number
