"""odeflow against the usual recipe: same weights, batches and trace estimator, in one run.

    python benchmarks/speed.py [--shapes toy power miniboone] [--compile] [--threads 1]

odeflow gets the loosest tolerance at which, on a calibration batch, neither its value nor its
gradient is further from a float64 solve than the recipe's. Every timed call sees a fresh batch.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from recipe import RecipeFlow
from torch import Tensor
from training_runs import print_header, print_row

import odeflow

RECIPE_TOLERANCE = 1e-5
LADDER = (3e-5, 1e-5, 7e-6, 5e-6, 3e-6, 2e-6, 1.5e-6, 1e-6, 3e-7)


class Shape(NamedTuple):
    dim: int
    hidden: tuple[int, ...]
    activation: str
    batch: int
    trace: str
    repeats: int


SHAPES = {
    "toy": Shape(2, (64, 64, 64), "tanh", 100, "exact", 30),
    "power": Shape(6, (60, 60, 60), "tanh", 10_000, "hutchinson", 3),
    "miniboone": Shape(43, (860, 860), "softplus", 1_000, "hutchinson", 3),
    "wide": Shape(16, (256, 256), "softplus", 256, "hutchinson", 5),
}

Call = Callable[[Tensor, float], Tensor]


def draw(shape: Shape, seed: int, rows: int | None = None) -> Tensor:
    """A batch from a fixed mixture of eight Gaussians."""
    centres = torch.randn(8, shape.dim, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(seed)
    rows = rows or shape.batch
    return centres[torch.randint(8, (rows,))] + 0.3 * torch.randn(rows, shape.dim)


def trained_field(shape: Shape) -> odeflow.MLPField:
    """Random weights give an unrealistically easy ODE, so fit them briefly."""
    torch.manual_seed(0)
    field = odeflow.MLPField(shape.dim, shape.hidden, "concatsquash", shape.activation)
    is_wide = shape.hidden[0] > 100
    optimiser = torch.optim.Adam(field.parameters(), 3e-3 if is_wide else 1e-2)
    for step in range(400 if is_wide else 2_000):
        optimiser.zero_grad()
        odeflow.flow_matching_losses(
            odeflow.CNF(field), draw(shape, step + 1, 64)
        ).mean().backward()
        optimiser.step()
    return field


def run(call: Call, field: torch.nn.Module, x: Tensor, tolerance: float, task: str) -> list[Tensor]:
    """The value and, for a training step, the gradient. The seed fixes Hutchinson's probe."""
    torch.manual_seed(1)
    with torch.set_grad_enabled(task == "training step"):
        value = call(x, tolerance)
    if not value.requires_grad:
        return [value]
    gradient = torch.autograd.grad(-value.mean(), list(field.parameters()))
    return [value.detach(), torch.cat([part.flatten() for part in gradient])]


def errors(result: list[Tensor], truth: list[Tensor]) -> list[float]:
    """The value's root mean square error, and the gradient's relative error."""
    value = float((result[0] - truth[0]).square().mean().sqrt())
    return [value, *(float((result[1] - true).norm() / true.norm()) for true in truth[1:])]


def ours(field: odeflow.MLPField, trace: str, task: str, **options: object) -> Call:
    gradient = str(options.get("gradient", "backprop"))
    solver = odeflow.Solver("dopri5", gradient=gradient)
    flow = odeflow.CNF(field, solver, trace=trace, compile=bool(options.get("compile")))

    def call(x: Tensor, tolerance: float) -> Tensor:
        flow.solver = replace(solver, rtol=tolerance, atol=tolerance)
        return flow.decode(x) if task == "sampling" else flow.log_prob(x)

    return call


def compare(name: str, field: odeflow.MLPField, task: str, with_compile: bool) -> None:
    shape = SHAPES[name]
    trace = shape.trace if task == "training step" else "exact"

    def batch(seed: int) -> Tensor:
        x = draw(shape, 10_000 + seed)
        return torch.randn_like(x) if task == "sampling" else x

    recipe = RecipeFlow(field.blocks, shape.activation, trace == "exact", adjoint=True)
    contenders = {"recipe": recipe.decode if task == "sampling" else recipe.log_prob}
    contenders["odeflow"] = ours(field, trace, task)
    if task == "training step":
        contenders["odeflow, checkpoint"] = ours(field, trace, task, gradient="checkpoint")
    if with_compile and task == "training step":
        contenders["odeflow, compiled"] = ours(field, trace, task, compile=True)
    double = copy.deepcopy(field).double()
    exact = ours(double, trace, task, gradient="checkpoint")
    truth = run(exact, double, batch(0).double(), 1e-8, task)
    allowed, baseline = [], 0.0
    for label, call in contenders.items():
        start = time.perf_counter()
        for tolerance in LADDER if allowed else [RECIPE_TOLERANCE]:
            if allowed:
                run(call, field, batch(1), tolerance, task)  # As in training, a solve came before.
            found = errors(run(call, field, batch(0), tolerance, task), truth)
            if all(ours <= theirs for ours, theirs in zip(found, allowed, strict=False)):
                break
        times = [time.perf_counter() - start] if not allowed else []
        is_slow = bool(times) and times[0] > 20
        for seed in range(0 if is_slow else shape.repeats):
            x, start = batch(2 + seed), time.perf_counter()
            run(call, field, x, tolerance, task)
            times.append(time.perf_counter() - start)
        times = times if is_slow else times[-shape.repeats :]
        allowed, baseline = allowed or found, baseline or statistics.median(times)
        middle, least, most = (f"{1e3 * f(times):,.0f}" for f in (statistics.median, min, max))
        accuracy = [*(f"{error:.1e}" for error in found), ""][:2]
        timing = [f"{middle} ({least} to {most})", f"{baseline / statistics.median(times):.1f}"]
        print_row(name, task, label, f"{tolerance:.1e}", *accuracy, *timing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    tasks = ["training step", "exact log-density", "sampling"]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--compile", action="store_true", help="also time compile=True")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    accuracy = ("Tolerance", "Value error", "Gradient error")
    print_header("Shape", "Work", "By", *accuracy, "ms", "Speed-up")
    for name in options.shapes:
        field = trained_field(SHAPES[name])
        for task in options.tasks:
            compare(name, field, task, options.compile)


if __name__ == "__main__":
    main()
