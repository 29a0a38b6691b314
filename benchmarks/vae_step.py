"""One whole training step of a trained VAE, with odeflow's CNF posterior and with the recipe's.

    python benchmarks/vae_step.py RUN

Only the posterior's solves differ: same weights, tolerance, batches and optimiser, on one thread.
"""

import statistics
import sys
import time
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from recipe import RecipeFlow
from tables import print_header, print_row
from torch import Tensor

from odeflow.ode import find_integrators
from odeflow.runs.loading import StoredRun
from odeflow.runs.sources import load_splits
from odeflow.training.optimisation import Optimisation

REPEATS = 3


def by_recipe(flow: Any, z: Tensor, context: Tensor, trace: str | None) -> tuple[Tensor, ...]:
    recipe = RecipeFlow(flow.fields[0], exact=False, end_time=flow.end_time)
    return recipe.transform(flow.solver.rtol, z, context)


def step_seconds(run: StoredRun, images: Tensor, way: str) -> list[float]:
    model, config, times = run.build().train(), run.record.config, []
    for flow in find_integrators(model):
        if way == "recipe":
            flow.transform = partial(by_recipe, flow)
        else:
            flow.solver = replace(flow.solver, gradient=way)
    optimiser = Optimisation(**config["optimizer"] | {"lr": 1e-12}).build(model.parameters())
    for batch in images.split(config["data"]["batch_size"])[: 1 + REPEATS]:
        start = time.perf_counter()
        optimiser.zero_grad()
        model.losses(batch).mean().backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    return times[1:]


if __name__ == "__main__":
    torch.set_num_threads(1)
    run = StoredRun.open(sys.argv[1])
    images = load_splits(run.record.config).train.x
    print_header("Posterior solved by", "Seconds a step")
    for way in ("recipe", "adjoint", "backprop"):
        times = step_seconds(run, images, way)
        print_row(way, f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})")
