"""What a solver is given, and how it fails."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Parameter

from odeflow.errors import OdeflowError

State = tuple[Tensor, ...]
Derivative = Callable[[Any, State], State]

# With fewer units than this, an evaluation takes less time than starting its operations does.
SMALL_UNITS = 100_000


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
        motion: Optionally, a cheaper `derivative` that leaves out the integrals' slopes.
        per_row: The tensors that `derivative` reads and that have a row for each of the state's.
    """

    derivative: Derivative
    parameters: tuple[Tensor, ...] = ()
    integrals: int = 0
    unchecked: int = 0
    moments: Callable[[Tensor], Sequence[Any]] = Tensor.unbind
    motion: Derivative | None = None
    per_row: tuple[Tensor, ...] = ()

    def units(self, state: State) -> int:
        """About how many activations one evaluation computes, judging by the weights' shapes."""
        weights = (p for p in self.parameters if isinstance(p, Parameter) and p.ndim > 1)
        places = state[0].numel() // max(1, state[0].shape[1:2].numel())
        return places * sum(weight.shape[-2 if weight.ndim == 3 else 0] for weight in weights)

    def is_small(self, state: State) -> bool:
        return self.units(state) < SMALL_UNITS


class SolverError(OdeflowError, RuntimeError):
    """A solve that could not finish: a non-finite state, a step underflow or a spent budget."""

    def __init__(self, cause: str, time: float, step: float, remedy: str) -> None:
        super().__init__(cause, time, step, remedy)
        self.cause, self.time, self.step, self.remedy = cause, time, step, remedy

    def __str__(self) -> str:
        return f"{self.cause} at t = {self.time:.6g} with step {self.step:.3g}; {self.remedy}"
