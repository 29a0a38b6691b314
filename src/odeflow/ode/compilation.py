"""Decide by rule, never by stopwatch, when a field runs through `torch.compile`."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import torch

from odeflow.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiling takes about as long as it saves over this many training solves of a small field.
SOLVES_TO_PAY_BACK = 1_000


@cache
def has_compiler() -> bool:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    return any(map(shutil.which, names))


class Compilation:
    """`auto` compiles once training has gone on long enough to suggest that it will pay back.

    Only training is compiled: evaluation meets many batch sizes, each of them rarely. Without a C++
    compiler nothing is.
    """

    def __init__(self, mode: bool | str) -> None:
        if not isinstance(mode, bool) and mode != "auto":
            raise InputError(f"compile must be true, false or auto; got {mode!r}")
        self.mode = mode
        self.solves = 0

    def choose(self, function: Function, training: bool) -> Function:
        """The function to use in one solve."""
        if not (self.mode and training and torch.is_grad_enabled()):
            return function
        self.solves += 1
        is_due = self.mode is True or self.solves > SOLVES_TO_PAY_BACK
        return cast(Function, _compiled(function)) if is_due and has_compiler() else function


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function)
