"""The figures that a run reports."""

import torch

from odeflow.data.splits import Rows
from odeflow.models.model import Model
from odeflow.ode import SolveStats, record_solves
from odeflow.randomness import seeded


@torch.no_grad()
def measure_test_set(model: Model, rows: Rows) -> dict[str, float]:
    """Repeatable figures of a model in evaluation mode; `test/nfe` is the mean of its solves."""
    with seeded(0), record_solves() as solves:
        figures = model.measure(*rows, final=True)
    if solves:
        figures["nfe"] = SolveStats.total(solves).nfe / len(solves)
    return {f"test/{name}": value for name, value in figures.items()}
