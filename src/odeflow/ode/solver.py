"""The immutable description of how to solve an ODE and differentiate the solution."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from odeflow.errors import InputError, check_choice, check_positive
from odeflow.memory import keep_freed_memory
from odeflow.ode.adams import Adams
from odeflow.ode.compilation import take_compiled, take_with_compiled_field, with_compiled_field
from odeflow.ode.control import NORMS, Control
from odeflow.ode.discrete_gradients import differentiate
from odeflow.ode.method import Method, Rule, Step, TakeStep
from odeflow.ode.problem import ODE, State
from odeflow.ode.rosenbrock import Rosenbrock
from odeflow.ode.statistics import SolveStats, start_stats
from odeflow.ode.stepper import Stepper
from odeflow.ode.tableaus import TABLEAUS

_READY: dict[str, Method] = {**TABLEAUS, "adams": Adams(), "implicit": Rosenbrock()}
METHODS = (*_READY, "dopri8")
GRADIENTS = ("backprop", "checkpoint", "adjoint")
DEFAULT_STEPS = 16
# At 1e-5, a row's log-density still moved by 2e-3 nats with the batch that it was in.
TIGHT_TOLERANCE = 1e-6
# A tighter error control would take bfloat16's rounding for the solver's own error.
HALF_PRECISION_TOLERANCE = 1e-3


class Solution(NamedTuple):
    """The final state, what it cost, and a first step that would suit a similar solve."""

    state: State
    stats: SolveStats
    first_step: float | None


@dataclass(frozen=True)
class Solver:
    """A method, its accuracy and its gradient.

    Attributes:
        method: One of `METHODS`.
        rtol: Relative tolerance of an adaptive method.
        atol: Absolute tolerance of an adaptive method.
        gradient: `backprop` differentiates the steps taken. `checkpoint` gives the same gradient
            but keeps only each step's state. `adjoint` solves a second ODE in constant memory.
        steps: Take this many equal steps, without error control. A method with no error
            estimate takes 16 unless told.
        norm: `batch` controls the mean error of the rows; `row` controls the worst row's.
        seminorm: Leave the parameters' gradients out of the adjoint's error control.
        warm_start: While training, begin each solve with the step size that suited the last.
        max_evaluations: Give up after this many evaluations in one direction.
        memory_gb: `backprop` checkpoints the steps that would take a solve past this.
    """

    method: str = "dopri5"
    rtol: float = 1e-5
    atol: float = 1e-5
    gradient: str = "backprop"
    steps: int | None = None
    norm: str = "batch"
    seminorm: bool = False
    warm_start: bool = True
    max_evaluations: int = 10_000
    memory_gb: float = 4.0

    def __post_init__(self) -> None:
        check_choice("solver", self.method, METHODS)
        check_choice("gradient", self.gradient, GRADIENTS)
        check_choice("solver.norm", self.norm, NORMS)
        check_positive("solver.rtol", self.rtol, zero=True)
        check_positive("solver.atol", self.atol)
        check_positive("solver.max_evaluations", self.max_evaluations, whole=True)
        check_positive("gradient.memory_gb", self.memory_gb)
        if (self.method, self.gradient) == ("implicit", "adjoint"):
            raise InputError(
                "gradient=adjoint does not apply to solver=implicit, since a stiff field is "
                "unstable in reverse: use gradient=checkpoint"
            )
        if self.steps is not None:
            check_positive("solver.steps", self.steps, whole=True)
        elif not self.scheme.adaptive:
            object.__setattr__(self, "steps", DEFAULT_STEPS)

    @property
    def adaptive(self) -> bool:
        return self.steps is None

    @property
    def scheme(self) -> Method:
        if self.method in _READY:
            return _READY[self.method]
        from odeflow.ode.torchdiffeq_bridge import dopri8_tableau

        return dopri8_tableau()

    def tightened(self) -> "Solver":
        """A solver fit to report figures with, and no looser than this one."""
        rtol, atol = (min(value, TIGHT_TOLERANCE) for value in (self.rtol, self.atol))
        method = self.method if self.method in ("adams", "implicit") else "dopri5"
        return replace(self, method=method, rtol=rtol, atol=atol, steps=None, norm="row")

    def solve(
        self,
        ode: ODE,
        state: State,
        start: float,
        end: float,
        first_step: float | None = None,
        *,
        compiled: bool = False,
    ) -> Solution:
        """Integrate from `start` to `end`, which may be the earlier.

        Raises:
            SolverError: If the state is not finite, the step underflows or the budget is spent.
        """
        stats = start_stats()
        if start == end or not state[0].numel():
            return Solution(state, stats, first_step)
        keep_freed_memory()
        is_small = ode.is_small(state)
        ode = ode._replace(parameters=tuple(p for p in ode.parameters if p.requires_grad))
        needs_gradient = torch.is_grad_enabled() and any(
            tensor.requires_grad for tensor in (*state, *ode.parameters)
        )
        gradient = self.gradient if needs_gradient else None
        take: TakeStep = _take
        if compiled and gradient == "adjoint":
            ode = with_compiled_field(ode)
        elif compiled:
            is_whole = is_small and gradient != "checkpoint"
            take = take_compiled if is_whole else take_with_compiled_field
        norm, checked = NORMS[self.norm], len(state) - ode.unchecked
        control = Control(self.rtol, self.atol, lambda parts: norm(parts[:checked]))
        stepper = Stepper(
            self.scheme, take, control, self.steps, self.max_evaluations, stats, first_step
        )
        state = tuple(part.to(torch.promote_types(part.dtype, torch.float32)) for part in state)
        with self._precision(ode, state[0].device.type):
            if gradient == "adjoint":
                # Imported late: torchdiffeq loads SciPy, which most commands can do without.
                from odeflow.ode.torchdiffeq_bridge import adjoint

                state = adjoint(stepper, ode, state, start, end, self.seminorm)
            else:
                limit = None if is_small or not needs_gradient else self.memory_gb * 2**30
                memory = 0 if gradient == "checkpoint" else limit
                state = differentiate(stepper, ode, state, start, end, memory)
        return Solution(state, stats, stepper.first_step)

    def _precision(self, ode: ODE, device: str) -> torch.autocast:
        """Mixed precision reaches a field only in a coarse solve with no log-density."""
        is_coarse = not self.adaptive or min(self.rtol, self.atol) >= HALF_PRECISION_TOLERANCE
        is_allowed = is_coarse and not ode.integrals and self.method != "implicit"
        enabled = bool(is_allowed and torch.is_autocast_enabled(device))
        return torch.autocast(device, enabled=enabled, cache_enabled=False)


def _take(rule: Rule, *arguments: Any) -> Step:
    return rule.step(*arguments)
