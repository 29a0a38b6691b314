"""What the stepper asks of a method."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from odeflow.ode.problem import ODE, State


class Step(NamedTuple):
    """A step's new state, the slopes that the next may start from, and its error estimate.

    `slope` holds one tensor for each of the state's, and that again for each further slope.
    """

    state: State
    slope: State | None
    error: State
    evaluations: int


class Pace(NamedTuple):
    """How a method's step sizes follow its errors.

    Attributes:
        order: A step's error estimate grows as its size to this power.
        gain: The share of the change that an error calls for which is made at once.
        max_factor: The most that a size may grow by.
        ramp: How much longer the second step can be than the first, at the same error.
    """

    order: int
    gain: float = 1.0
    max_factor: float = 10.0
    ramp: float = 1.0


class Rule(Protocol):
    """The formula of one step."""

    def step(
        self, ode: ODE, t: float, h: float, state: State, slope: State | None, estimate: bool
    ) -> Step: ...


class Method(Protocol):
    @property
    def order(self) -> int: ...

    @property
    def adaptive(self) -> bool:
        """Whether it can estimate its error."""

    @property
    def lagged(self) -> bool:
        """Whether a step needs slopes that cannot be found again from its state."""

    @property
    def pace(self) -> Pace: ...

    def differentiated(self, steps: int) -> int:
        """How many evaluations the result of this many steps depends on."""

    def rule(self, h: float, earlier: Sequence[float]) -> Rule:
        """The formula for a step of size h, after accepted steps of the `earlier` sizes."""


# Runs `Rule.step`, perhaps compiled or checkpointed.
TakeStep = Callable[[Rule, ODE, float, float, State, State | None, bool], Step]
