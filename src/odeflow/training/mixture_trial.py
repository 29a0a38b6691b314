"""Try a mixture's field against the trained network, and store whichever validates better.

A network blurs a table of many thin clusters, such as one of machines in their several states.
A mixture of Gaussians fits such a table in seconds, and loses on a smooth one.
"""

import copy
import logging
import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from odeflow.dynamics.mixture import MixtureField
from odeflow.flows.cnf import CNF
from odeflow.flows.gaussian_mixture import fit_mixture
from odeflow.models.density import DensityModel
from odeflow.ode import solving_with
from odeflow.randomness import seeded
from odeflow.runs.checkpoints import Record, read_checkpoint, write_checkpoint
from odeflow.runs.loading import StoredRun

log = logging.getLogger("odeflow")

SIZES = (32, 128, 512)
MIN_ROWS_PER_COMPONENT = 40
MAX_ROWS = 60_000
DRAWS = 8
# The mixture must win by this many standard errors of the paired difference.
MARGIN = 2.0


@torch.no_grad()
def try_mixture(best: Path, train: Tensor, val: Tensor, figure: float, seed: int) -> float:
    """Rewrite the checkpoint if the mixture wins, and give the validation NLL of what it holds.

    Args:
        figure: The network's validation NLL.
    """
    model = StoredRun.open(best).build()
    assert isinstance(model, DensityModel) and isinstance(model.flow, CNF)
    with seeded(seed):
        mixture, losses = _best_mixture(model, train, val)
    # A run that is resumed after this trial has the mixture already.
    if model.mixture is not None:
        return float(losses.mean())
    if not losses.mean() < figure:
        return figure
    with seeded(0), solving_with(model, replace(model.flow.eval_solver, norm="batch")):
        gains = model.losses(val, None) - losses
    if not gains.mean() > MARGIN * gains.std() / math.sqrt(len(gains)):
        return figure
    log.info(
        "a mixture of %d Gaussians validates %.2f nats better than the network, and replaces it",
        mixture.components,
        gains.mean(),
    )
    _store(best, model, mixture)
    return float(losses.mean())


def _best_mixture(model: DensityModel, train: Tensor, val: Tensor) -> tuple[MixtureField, Tensor]:
    """Grow the mixture while that helps. Also gives each validation row's loss."""
    train = train[torch.randperm(len(train))[:MAX_ROWS]]
    draws = [model.to_flow(train, None).z for _ in range(DRAWS)]
    with seeded(0):
        z, _, log_jacobian = model.to_flow(val, None)
    found: list[tuple[MixtureField, Tensor]] = []
    for size in SIZES:
        if found and size * MIN_ROWS_PER_COMPONENT > len(train):
            break
        mixture = fit_mixture(draws, size)
        losses = -mixture.log_prob(z) - log_jacobian
        if found and not losses.mean() < found[-1][1].mean():
            break
        found.append((mixture, losses))
    return found[-1]


def _store(path: Path, model: DensityModel, field: MixtureField) -> None:
    checkpoint = read_checkpoint(path)
    record = Record.of(checkpoint)
    config = copy.deepcopy(record.config)
    config["dynamics"] = {"name": "mixture", "components": field.components}
    replace(record, config=config).add_to(checkpoint)
    model.flow.set_submodule("fields.0", field)
    checkpoint["state_dict"] = model.state_dict(prefix="model.")
    write_checkpoint(checkpoint, path)
