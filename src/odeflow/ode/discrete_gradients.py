"""The exact gradient of the steps that were taken (the thesis's algorithms 3 and 4)."""

from typing import Any

import torch
from torch import Tensor

from odeflow.ode.problem import ODE, State
from odeflow.ode.stepper import Stepper, Taken


def backprop(stepper: Stepper, ode: ODE, state: State, start: float, end: float) -> State:
    """Let autograd record every accepted step."""
    state = stepper.run(ode, state, start, end)
    stats = stepper.stats
    differentiated = stepper.method.differentiated(stats.accepted)

    def count(_: Tensor) -> None:
        stats.nbe = differentiated

    for part in state:
        if part.requires_grad:
            part.register_hook(count)
    return state


def checkpoint(stepper: Stepper, ode: ODE, state: State, start: float, end: float) -> State:
    """Keep each step's state only, and take the step again when its gradient is due."""
    return _Checkpointed.apply(stepper, ode, start, end, *state, *ode.parameters)


class _Checkpointed(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, stepper: Stepper, ode: ODE, start: float, end: float, *inputs: Tensor
    ) -> State:
        ctx.stepper, ctx.ode, stepper.history = stepper, ode, []
        # Saving them makes autograd refuse parameters that change before the backward pass.
        ctx.save_for_backward(*inputs)
        state = tuple(part.detach() for part in inputs[: len(inputs) - len(ode.parameters)])
        return stepper.run(ode, state, start, end)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *state_grads: Tensor) -> tuple[Tensor | None, ...]:
        stepper, size = ctx.stepper, len(state_grads)
        totals = [torch.zeros_like(parameter) for parameter in ctx.saved_tensors[size:]]
        carried = state_grads
        for taken in reversed(stepper.history):
            carried, parameter_grads = _pull_back(stepper, ctx.ode, taken, carried)
            for total, grad in zip(totals, parameter_grads, strict=True):
                total += grad
        stepper.stats.nbe = stepper.method.differentiated(len(stepper.history))
        return None, None, None, None, *carried[:size], *totals


def _pull_back(stepper: Stepper, ode: ODE, taken: Taken, grads: State) -> tuple[State, State]:
    """Carry the gradient of a step's state, and of the slope that it hands on, to its start."""
    assert stepper.history is not None
    is_first = taken is stepper.history[0]
    with torch.enable_grad(), torch.autocast(taken.state[0].device.type, enabled=False):
        state = tuple(part.detach().requires_grad_() for part in taken.state)
        handed = () if is_first else taken.slope or ()
        slope = tuple(part.detach().requires_grad_() for part in handed)
        step = stepper.method.step(ode, taken.t, taken.h, state, slope or None, estimate=False)
        outputs = zip((*step.state, *(step.slope or ())), grads, strict=False)
        product = torch.stack([(output * grad).sum() for output, grad in outputs]).sum()
    pulled = torch.autograd.grad(product, (*state, *slope, *ode.parameters), materialize_grads=True)
    return pulled[: len(state) + len(slope)], pulled[len(state) + len(slope) :]
