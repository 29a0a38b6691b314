"""What a solver is given, and how it fails."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from odeflow.errors import OdeflowError

State = tuple[Tensor, ...]
Derivative = Callable[[Any, State], State]


class ODE(NamedTuple):
    """The system d state / dt = derivative(t, state).

    Attributes:
        derivative: Returns one slope for each tensor of the state.
        parameters: Every tensor that `derivative` reads besides the state and that may need a
            gradient. None of them may be computed from another, or its gradient counts twice.
        integrals: How many of the state's last tensors only accumulate, like a log-determinant.
            They are not passed to `derivative`, which saves their share of every stage.
        unchecked: How many of the state's last tensors are kept out of error control.
        moments: Optionally, computes whatever depends only on t for all of a step's times at once.
            Its results are then passed to `derivative` in place of those times.
    """

    derivative: Derivative
    parameters: tuple[Tensor, ...] = ()
    integrals: int = 0
    unchecked: int = 0
    moments: Callable[[Tensor], Sequence[Any]] = Tensor.unbind


class SolverError(OdeflowError, RuntimeError):
    """A solve that could not finish: a non-finite state, a step underflow or a spent budget."""

    def __init__(self, cause: str, time: float, step: float, remedy: str) -> None:
        super().__init__(cause, time, step, remedy)
        self.cause, self.time, self.step, self.remedy = cause, time, step, remedy

    def __str__(self) -> str:
        return f"{self.cause} at t = {self.time:.6g} with step {self.step:.3g}; {self.remedy}"
