"""The problems that speed.py times, and each contender's way to solve them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from recipe import RecipeBlock, RecipeFlow, by_adjoint, by_backprop, by_zuko
from torch import Tensor, nn

import odeflow
from odeflow.dynamics.amortised import AmortisedField
from odeflow.memory import keep_freed_memory

# Takes a tolerance and a batch's tensors. Gives the value and, in training, the flat gradient.
Call = Callable[..., list[Tensor]]
RECIPE, OURS, COMPILED = "recipe", "odeflow, eager", "odeflow, compiled"


@dataclass(frozen=True)
class FlowCase:
    """A concatsquash CNF on a mixture of eight Gaussians. With a `rank` it is a VAE's posterior."""

    dim: int
    hidden: tuple[int, ...]
    activation: str
    rows: int
    trace: str = "hutchinson"
    work: str = "training"
    rank: int = 0
    tolerance: float = 1e-5

    def field(self) -> Any:
        sizes = (self.dim, self.hidden, "concatsquash", self.activation)
        return AmortisedField(*sizes, self.rank) if self.rank else odeflow.MLPField(*sizes)

    def fit(self, field: nn.Module) -> None:
        """Random weights give an unrealistically easy ODE, so train them briefly."""
        is_wide, flow = self.hidden[0] > 100, odeflow.CNF(field)
        optimiser = torch.optim.Adam(field.parameters(), 3e-3 if is_wide else 1e-2)
        for step in range(400 if is_wide else 2_000):
            optimiser.zero_grad()
            batch = replace(self, rows=64, work="training").batch(step + 1)
            odeflow.flow_matching_losses(flow, *batch).mean().backward()
            optimiser.step()

    def batch(self, seed: int) -> list[Tensor]:
        centres = torch.randn(8, self.dim, generator=torch.Generator().manual_seed(0))
        size = self.field().context_dim  # Before the seed is set, since this draws weights.
        torch.manual_seed(seed)
        x = centres[torch.randint(8, (self.rows,))] + 0.3 * torch.randn(self.rows, self.dim)
        if size:
            return [x, (0.02 * torch.randn(self.rows, size)).requires_grad_()]
        return [torch.randn_like(x) if self.work == "sampling" else x]

    def contenders(self) -> dict[str, Callable[[Any], Call]]:
        found = {RECIPE: partial(self._recipe, by_adjoint)}
        if has_peers := self.work == "training" and not self.rank:
            found |= {
                "recipe, keeping freed memory": self._recipe_keeping_memory,
                "torchdiffeq, backprop": partial(self._recipe, by_backprop),
                "zuko": partial(self._recipe, by_zuko),
                "diffrax, checkpoint": partial(self._diffrax, "checkpoint"),
                "diffrax, backsolve": partial(self._diffrax, "backsolve"),
                "diffrax, checkpoint, tsit5": partial(self._diffrax, "checkpoint", method="Tsit5"),
            }
        found |= {OURS: self.ours, COMPILED: partial(self.ours, compile=True)}
        if has_peers:
            found[f"{COMPILED}, dopri5"] = partial(self.ours, compile=True, method="dopri5")
        return found

    def ours(self, field: Any, compile: bool = False, **options: Any) -> Call:
        flow = odeflow.CNF(field, trace=self.trace, compile=compile)
        # Each model's default.
        options.setdefault("method", "dopri5" if self.rank else "adams")

        def value(tolerance: float, *batch: Tensor) -> Tensor:
            flow.solver = odeflow.Solver(rtol=tolerance, atol=tolerance, **options)
            return flow.decode(*batch) if self.work == "sampling" else flow.log_prob(*batch)

        return self._call(value, field)

    def _recipe(self, solve: Any, field: Any) -> Call:
        flow = RecipeFlow(field, self.trace == "exact", solve)
        return self._call(flow.decode if self.work == "sampling" else flow.log_prob, field)

    def _recipe_keeping_memory(self, field: Any) -> Call:
        keep_freed_memory()
        return self._recipe(by_adjoint, field)

    def _diffrax(self, adjoint: str, field: Any, method: str = "Dopri5") -> Call:
        from diffrax_flow import training_step

        return training_step(field, self.trace == "exact", adjoint, method)

    def _call(self, value: Callable[..., Tensor], field: nn.Module) -> Call:
        if self.work == "training":
            return _with_gradient(value, field, lambda log_prob: -log_prob.mean())
        return torch.no_grad()(lambda *arguments: [value(*arguments)])


@dataclass(frozen=True)
class BlockCase:
    """An image classifier's ODE block, whose input needs a gradient for the layers before it."""

    shape: tuple[int, int, int]
    hidden: tuple[int, ...]
    kernels: tuple[int, ...]
    activation: str
    rows: int
    tolerance: float = 1e-3

    def field(self) -> Any:
        return odeflow.ConvField(self.shape[0], self.hidden, self.kernels, self.activation)

    def fit(self, field: nn.Module) -> None:
        """Learn to shift and rectify the features, which moves them as far as a classifier does."""
        block = odeflow.ODEBlock(field, odeflow.Solver("midpoint", steps=2), compile=False)
        optimiser = torch.optim.Adam(field.parameters(), 3e-3)
        for step in range(150):
            optimiser.zero_grad()
            x = replace(self, rows=4).batch(step + 1)[0].detach()
            (block(x) - 2 * (x + x.roll(1, 2)).relu()).square().mean().backward()
            optimiser.step()

    def batch(self, seed: int) -> list[Tensor]:
        torch.manual_seed(seed)
        x = torch.randn(self.rows, *self.shape).contiguous(memory_format=torch.channels_last)
        return [x.requires_grad_()]

    def contenders(self) -> dict[str, Callable[[Any], Call]]:
        return {
            RECIPE: lambda field: self._call(RecipeBlock(field).features, field),
            OURS: self.ours,
            COMPILED: partial(self.ours, compile=True),
        }

    def ours(self, field: Any, compile: bool = False, **options: Any) -> Call:
        block = odeflow.ODEBlock(field, compile=compile)

        def value(tolerance: float, x: Tensor) -> Tensor:
            block.solver = odeflow.Solver(rtol=tolerance, atol=tolerance, **options)
            return block(x)

        return self._call(value, field)

    def _call(self, value: Callable[..., Tensor], field: nn.Module) -> Call:
        return _with_gradient(value, field, lambda features: features.square().mean())


def _with_gradient(
    value_of: Callable[..., Tensor], field: nn.Module, loss: Callable[[Tensor], Tensor]
) -> Call:
    def call(tolerance: float, *batch: Tensor) -> list[Tensor]:
        value = value_of(tolerance, *batch)
        leaves = [*field.parameters(), *(part for part in batch if part.requires_grad)]
        gradient = torch.autograd.grad(loss(value), leaves)
        return [value.detach(), torch.cat([part.flatten() for part in gradient])]

    return call


_SHAPES = {
    "toy": FlowCase(2, (64, 64, 64), "tanh", 100, "exact"),
    "power": FlowCase(6, (60, 60, 60), "tanh", 10_000),
    "miniboone": FlowCase(43, (860, 860), "softplus", 1_000),
}
CASES: dict[str, FlowCase | BlockCase] = {
    **_SHAPES,
    "wide": FlowCase(16, (256, 256), "softplus", 256),
    "deep": FlowCase(10, (128, 128, 128, 128), "tanh", 64),
    "narrow": FlowCase(3, (32, 32), "tanh", 512),
    "medium": FlowCase(21, (320, 320, 320), "softplus", 400),
    "miniboone_density": replace(_SHAPES["miniboone"], trace="exact", work="density"),
    **{f"{name}_sampling": replace(case, work="sampling") for name, case in _SHAPES.items()},
    "classifier": BlockCase((64, 8, 8), (32,), (3, 3), "silu", 128),
    "posterior": FlowCase(64, (512, 512), "softplus", 100, rank=20),
}
