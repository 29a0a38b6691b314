"""Take steps through `torch.compile`, and decide by rule, never by stopwatch, when that pays."""

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from odeflow.errors import InputError
from odeflow.ode.method import Rule, Step
from odeflow.ode.problem import ODE, Derivative, State
from odeflow.ode.tableaus import Tableau, Weights

log = logging.getLogger("odeflow")

# What compiling takes with a cold cache, and then saves on each differentiated evaluation.
SECONDS_FOR_STEP, SECONDS_FOR_FIELD = 45.0, 30.0
SAVED_ON_OVERHEAD, SAVED_ON_UNIT = 5e-4, 2e-9
SHARE_SAVED_WITHOUT_GRADIENT = 0.2
# A sweep compiles many fields in one process.
MAX_VARIANTS = 256

_failures: list[str] = []


@cache
def has_compiler() -> bool:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    return any(map(shutil.which, names))


class Compilation:
    """Whether one model's solves are compiled.

    `auto` compiles training from its first solve if `planned_evaluations` would repay that. With
    no plan, and in evaluation, it waits until compiling would have repaid itself already.
    """

    def __init__(self, mode: bool | str) -> None:
        if not isinstance(mode, bool) and mode != "auto":
            raise InputError(f"compile must be true, false or auto; got {mode!r}")
        self.mode = mode
        self.planned_evaluations: float | None = None
        self._forgone = {True: 0.0, False: 0.0}

    def is_due(self, ode: ODE, state: State) -> bool:
        if not (self.mode and has_compiler()) or _failures:
            return False
        if self.mode is True:
            return True
        saving = self._forgone[torch.is_grad_enabled()]
        if torch.is_grad_enabled() and self.planned_evaluations is not None:
            saving = self.planned_evaluations * _saving(ode, state)
        return saving > (SECONDS_FOR_STEP if ode.is_small(state) else SECONDS_FOR_FIELD)

    def count(self, ode: ODE, state: State, evaluations: int) -> None:
        self._forgone[torch.is_grad_enabled()] += evaluations * _saving(ode, state)


def _saving(ode: ODE, state: State) -> float:
    share = 1.0 if torch.is_grad_enabled() else SHARE_SAVED_WITHOUT_GRADIENT
    return share * (SAVED_ON_OVERHEAD + SAVED_ON_UNIT * ode.units(state))


def with_compiled_field(ode: ODE) -> ODE:
    """For a large problem, whose time goes on passes over the activations."""

    def evaluate(derivative: Derivative, t: Tensor, state: State) -> State:
        return _run(_evaluate, derivative, t, _as_inputs(ode, state))

    # A compiled field fuses its work on t, which is faster still than sharing it.
    return ode._replace(
        derivative=partial(evaluate, ode.derivative),
        motion=ode.motion and partial(evaluate, ode.motion),
        moments=Tensor.unbind,
    )


def take_with_compiled_field(rule: Rule, ode: ODE, *arguments: Any) -> Step:
    return rule.step(with_compiled_field(ode), *arguments)


def take_compiled(
    rule: Rule, ode: ODE, t: float, h: float, state: State, slope: State | None, estimate: bool
) -> Step:
    """For a small problem, whose time goes on starting each operation."""
    if not isinstance(rule, Tableau):
        return take_with_compiled_field(rule, ode, t, h, state, slope, estimate)
    # As numbers, they would be compiled in.
    times = torch.tensor([t, h], dtype=torch.float64)
    if rule.memory > 1 and slope:
        rule, slope = _in_one_shape(rule, slope, len(state))
    slope = slope and _as_inputs(ode, slope)
    return _run(_step, rule, ode, times, _as_inputs(ode, state), slope, estimate)


def _in_one_shape(rule: Tableau, slope: State, size: int) -> tuple[Tableau, State]:
    """Let one graph serve a multistep method's first step, and every ratio of sizes after it."""
    missing = rule.memory - len(slope) // size

    def padded(row: Weights) -> Any:
        return torch.tensor((0.0,) * missing + row, dtype=torch.float64)

    rows = {"weights": padded(rule.weights), "error_weights": padded(rule.error_weights)}
    zeros = map(torch.zeros_like, slope[:size] * missing)
    return replace(rule, stages=tuple(map(padded, rule.stages)), **rows), (*zeros, *slope)


def _evaluate(derivative: Derivative, t: Tensor, state: State) -> State:
    return derivative(t, state)


def _step(rule: Tableau, ode: ODE, times: Tensor, *arguments: Any) -> Step:
    return rule.step(ode, times[0], times[1], *arguments)


def _as_inputs(ode: ODE, state: State) -> State:
    """Let one graph serve every batch size, and a start that needs no gradient as well."""
    if torch.is_grad_enabled() and ode.parameters:
        state = tuple(x if x.requires_grad else x.detach().requires_grad_() for x in state)
    for tensor in (*state, *ode.per_row):
        if len(tensor) > 1:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
    return state


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    if not _failures:
        try:
            return _compiled(function)(*arguments)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            _failures.append(str(error).partition("\n")[0])
            log.warning("compiling failed, so solves run without it: %s", _failures[0])
    return function(*arguments)


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    torch._dynamo.config.recompile_limit = max(MAX_VARIANTS, torch._dynamo.config.recompile_limit)
    # With donated buffers a backward pass refuses `retain_graph`, which the adjoint asks for.
    torch._functorch.config.donated_buffer = False
    # A step's hundreds of small kernels are worth calling from C++.
    options: dict[str, Any] = {"size_asserts": False, "cpp_wrapper": function is _step}
    return torch.compile(function, dynamic=False, options=options)
