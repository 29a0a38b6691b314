"""The exact gradient of the steps that were taken (the thesis's algorithms 3 and 4)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from odeflow.ode.method import Rule, Step, TakeStep
from odeflow.ode.problem import ODE, State
from odeflow.ode.statistics import SolveStats
from odeflow.ode.stepper import Stepper


def differentiate(
    stepper: Stepper, ode: ODE, state: State, start: float, end: float, memory: float | None
) -> State:
    """Let autograd record steps until they hold `memory` bytes, and checkpoint the rest.

    A checkpointed step keeps only its state, and is taken again when its gradient is due.
    """
    if memory is not None:
        stepper.take = _WithinMemory(stepper.stats, stepper.method.lagged, stepper.take, memory)
    state = stepper.run(ode, state, start, end)
    stats = stepper.stats
    differentiated = stepper.method.differentiated(stats.accepted)

    def count(_: Tensor) -> None:
        stats.nbe = differentiated

    for part in state:
        if part.requires_grad:
            part.register_hook(count)
    return state


@dataclass
class _WithinMemory:
    stats: SolveStats
    is_lagged: bool
    take: TakeStep
    memory: float
    step_bytes: int | None = None

    def __call__(
        self,
        rule: Rule,
        ode: ODE,
        t: float,
        h: float,
        state: State,
        slope: State | None,
        estimate: bool,
    ) -> Step:
        if self.memory and self.step_bytes is None:
            return self._weigh(rule, ode, t, h, state, slope, estimate)
        if (self.stats.accepted + 1) * (self.step_bytes or 0) < self.memory:
            return self.take(rule, ode, t, h, state, slope, estimate)
        is_lagged, size, take = self.is_lagged, len(state), self.take
        with torch.no_grad():
            step = take(rule, ode, t, h, state, slope, estimate)
        # Only a lagged slope cannot be found again from the state.
        given = (*state, *(slope or () if is_lagged else ()))
        found = (*step.state, *(step.slope or () if is_lagged else ()))

        def again(*inputs: Tensor) -> State:
            retaken = take(rule, ode, t, h, inputs[:size], inputs[size:] or None, False)
            return (*retaken.state, *(retaken.slope or ()))

        found = _Checkpointed.apply(again, found, ode.parameters, *given, *ode.parameters)
        return step._replace(state=found[:size], slope=found[size:] or step.slope)

    def _weigh(self, rule: Rule, ode: ODE, *arguments: Any) -> Step:
        """Record a step, and note how much it keeps besides the parameters."""
        sizes: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            step = self.take(rule, ode, *arguments)
        for parameter in ode.parameters:
            sizes.pop(parameter.untyped_storage().data_ptr(), None)
        self.step_bytes = sum(sizes.values())
        return step


class _Checkpointed(torch.autograd.Function):
    """Gives `found` the gradient of `again(*inputs)`, which also reads the parameters."""

    @staticmethod
    def forward(ctx: Any, again: Any, found: State, parameters: State, *inputs: Tensor) -> State:
        device = inputs[0].device.type
        dtype, enabled = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        ctx.precision = torch.autocast(device, dtype, enabled, cache_enabled=False)
        ctx.again, ctx.parameters = again, parameters
        # Saving the parameters makes autograd refuse any that change before the backward pass.
        ctx.save_for_backward(*inputs)
        return found

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs = [x.detach().requires_grad_() for x in saved[: len(saved) - len(ctx.parameters)]]
        with torch.enable_grad(), ctx.precision:
            pairs = zip(ctx.again(*inputs), grads, strict=True)
            product = torch.stack([(output * grad).sum() for output, grad in pairs]).sum()
        pulled = torch.autograd.grad(product, (*inputs, *ctx.parameters), materialize_grads=True)
        return None, None, None, *pulled
