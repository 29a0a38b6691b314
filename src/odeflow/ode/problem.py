"""What a solver is given, and how it fails."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from odeflow.errors import OdeflowError

State = tuple[Tensor, ...]
Derivative = Callable[[Tensor, State], State]


class ODE(NamedTuple):
    """The system d state / dt = derivative(t, state).

    Attributes:
        derivative: Returns one slope for each tensor of the state.
        parameters: Every tensor that `derivative` reads besides the state and that may need a
            gradient. None of them may be computed from another, or its gradient counts twice.
        integrals: How many of the state's last tensors only accumulate, like a log-determinant.
            They are not passed to `derivative`, which saves their share of every stage.
        unchecked: How many of the state's last tensors are kept out of error control.
    """

    derivative: Derivative
    parameters: tuple[Tensor, ...] = ()
    integrals: int = 0
    unchecked: int = 0


class SolverError(OdeflowError, RuntimeError):
    """A solve that could not finish: a non-finite state, a step underflow or a spent budget."""

    def __init__(self, cause: str, time: float, step: float, remedy: str) -> None:
        super().__init__(cause, time, step, remedy)
        self.cause, self.time, self.step, self.remedy = cause, time, step, remedy

    def __str__(self) -> str:
        return f"{self.cause} at t = {self.time:.6g} with step {self.step:.3g}; {self.remedy}"
