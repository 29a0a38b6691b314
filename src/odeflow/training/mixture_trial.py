"""Try a mixture's field against the trained network, and store whichever validates better.

A network blurs a table of many thin clusters, such as one of machines in their several states.
A mixture of Gaussians fits such a table in seconds, and loses on a smooth one.
"""

import logging
import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from odeflow.dynamics.mixture import MixtureField
from odeflow.flows.cnf import CNF
from odeflow.flows.gaussian_mixture import fit_mixture
from odeflow.models.density import DensityModel, FlowInput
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
# A mixture can be sharp within a rounded row's cell, where a few points would misjudge it.
OFFSETS = 64
ROWS_PER_CHUNK = 1_024


@torch.no_grad()
def try_mixture(
    best: Path, train: Tensor, val: Tensor, figure: float, seed: int
) -> dict[str, float]:
    """Rewrite the checkpoint if the mixture wins, and give the metrics that this changes.

    Args:
        figure: The network's validation NLL.
    """
    model = StoredRun.open(best).build()
    assert isinstance(model, DensityModel)
    with seeded(0):
        points = model.to_flow(val, None)
    # A run that is resumed after this trial has its mixture already.
    if (mixture := model.mixture) is None:
        with seeded(seed):
            mixture = _best_mixture(model, train, points)
        if not (_nll(mixture, model, points) < figure and _wins_clearly(mixture, model, points.z)):
            return {}
        _store(best, model, mixture)
    nll, count = _nll(mixture, model, points), mixture.components
    log.info("a mixture of %d Gaussians replaces the network: val/nll %.4f", count, nll)
    return {"val/nll": nll, "val/network_nll": figure, "mixture/components": count}


def _nll(mixture: MixtureField, model: DensityModel, points: FlowInput) -> float:
    log_probs = model.in_chunks(mixture.log_prob, ROWS_PER_CHUNK, points.z)
    return -float((log_probs + points.log_jacobian).mean())


def _best_mixture(model: DensityModel, train: Tensor, val: FlowInput) -> MixtureField:
    """Grow the mixture while that helps on the validation rows."""
    train = train[torch.randperm(len(train))[:MAX_ROWS]]
    draws = [model.to_flow(train, None).z for _ in range(DRAWS)]
    best = fit_mixture(draws, SIZES[0])
    for size in SIZES[1:]:
        if size * MIN_ROWS_PER_COMPONENT > len(train):
            break
        larger = fit_mixture(draws, size)
        if not _nll(larger, model, val) < _nll(best, model, val):
            break
        best = larger
    return best


def _wins_clearly(mixture: MixtureField, model: DensityModel, z: Tensor) -> bool:
    flow = model.flow
    assert isinstance(flow, CNF)
    with seeded(0), solving_with(flow, replace(flow.eval_solver, norm="batch")):
        network = model.in_chunks(partial(flow.log_prob, trace="auto"), ROWS_PER_CHUNK, z)
    gains = model.in_chunks(mixture.log_prob, ROWS_PER_CHUNK, z) - network
    return bool(gains.mean() > MARGIN * gains.std() / math.sqrt(len(gains)))


def _store(path: Path, model: DensityModel, field: MixtureField) -> None:
    checkpoint = read_checkpoint(path)
    record = Record.of(checkpoint)
    config = record.config
    config["dynamics"] = {"name": "mixture", "components": field.components}
    config["model"]["offsets"] = max(config["model"]["offsets"], OFFSETS)
    record.add_to(checkpoint)
    model.flow.set_submodule("fields.0", field)
    checkpoint["state_dict"] = model.state_dict(prefix="model.")
    write_checkpoint(checkpoint, path)
