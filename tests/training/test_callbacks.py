"""The public callbacks and modules, in a user's own Trainer."""

import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from odeflow import CNF, ResidualField, Solver
from odeflow.data.module import DataModule
from odeflow.data.toys import ToySource
from odeflow.flows.columns import ColumnTransform
from odeflow.models.density import DensityModel
from odeflow.training.callbacks import (
    AdaptiveTolerance,
    EvaluationBudget,
    EvaluationCounter,
    ExponentialTolerance,
    Plots,
)
from odeflow.training.density import DensityTask, Objective
from odeflow.training.optimisation import Optimisation

QUIET = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "accelerator": "cpu",
}
pytestmark = pytest.mark.filterwarnings(
    "ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning"
)


class Wave(torch.nn.Module):
    """A field that counts its calls, and is hard enough for the tolerance to matter."""

    def __init__(self):
        super().__init__()
        self.size, self.calls = torch.nn.Parameter(torch.tensor(2.0)), 0

    def forward(self, t, x):
        self.calls += 1
        return self.size * torch.sin(3 * x + 9 * t)


class Own(pl.LightningModule):
    def __init__(self, solver):
        super().__init__()
        self.flow, self.tolerances = CNF(Wave(), solver), []

    def row_losses(self, batch):
        return -self.flow.log_prob(batch)

    def training_step(self, batch, _):
        self.tolerances.append(self.flow.solver.rtol)
        return self.row_losses(batch).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def fit(solver, *callbacks, steps=5):
    module = Own(solver)
    pl.Trainer(max_steps=steps, callbacks=list(callbacks), **QUIET).fit(
        module, DataLoader(torch.randn(32 * steps, 1), 32)
    )
    return module


@pytest.mark.parametrize(("warmup", "expected"), [(2, [1e-1, 1e-2, 1e-3, 1e-3]), (0, [1e-3] * 4)])
def test_the_exponential_schedule_is_the_thesis_formula(warmup, expected):
    module = fit(Solver("ah2", 1e-3, 1e-3), ExponentialTolerance(warmup), steps=4)
    assert module.tolerances == pytest.approx(expected)


def test_the_adaptive_schedule_loosens_and_tightens_and_its_solves_are_counted():
    counter = EvaluationCounter()
    loosened = fit(Solver("bosh3", gradient="adjoint"), AdaptiveTolerance(2), counter)
    tightened = fit(Solver("bosh3", 0.1, 0.1), AdaptiveTolerance(2))
    assert loosened.tolerances[-1] > 1e-5
    assert tightened.tolerances[-1] < tightened.tolerances[0] / 2
    assert counter.nte == loosened.flow.fields[0].calls
    assert loosened.flow.solver.rtol == 1e-5


def test_the_budget_ends_training():
    assert fit(Solver("rk4", steps=2), EvaluationBudget(40), steps=9).global_step == 3


def test_the_modules_work_without_hydra_and_stop_on_a_plateau(tmp_path):
    data = DataModule(ToySource(train_size=64, val_size=20, test_size=20), batch_size=32)
    model = DensityModel(CNF(ResidualField(2, (8,))), ColumnTransform(2, "standardise"))
    model.fit(*data.splits.train)
    task = DensityTask(
        model, Optimisation(lr=1e-30), patience=2, objective=Objective("flow_matching")
    )
    trainer = pl.Trainer(max_epochs=50, callbacks=[Plots(tmp_path)], **QUIET)
    trainer.fit(task, data)
    assert trainer.global_step == 8
    assert (tmp_path / "trajectories.png").exists()
    expected = -model.eval().log_prob(data.splits.test.x).mean().item()
    assert trainer.test(task, data, verbose=False)[0]["test/nll"] == pytest.approx(expected)


def test_the_plateau_schedule_drops_twice_and_never_rises():
    rates = [
        Optimisation(lr=1, schedule="plateau").rate(0, 100, plateau)
        for plateau in (10, 11, 20, 21, 40)
    ]
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01, 0.01])
