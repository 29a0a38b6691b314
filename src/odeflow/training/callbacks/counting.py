"""Count function evaluations, log them, and stop when a budget of them is spent."""

import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from odeflow.errors import check_positive
from odeflow.ode import SolveStats, find_integrators, record_solves


class _StepRecorder(Callback):
    """Sums the solves of each training step, backward pass included, into `totals`."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.last_step = SolveStats()
        self._recording = ExitStack()
        self._solves: list[SolveStats] = []

    @property
    def nte(self) -> int:
        """All forward and backward evaluations of training so far."""
        return self.totals["nfe"] + self.totals["nbe"]

    def on_train_batch_start(self, *_: Any) -> None:
        self._solves = self._recording.enter_context(record_solves())

    def on_exception(self, *_: Any) -> None:
        self._recording.close()

    def state_dict(self) -> dict[str, Any]:
        return dict(self.totals)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.totals = Counter(state_dict)

    def _finish_step(self) -> None:
        self._recording.close()
        step = self.last_step = SolveStats.total(self._solves)
        self.totals.update(steps=1, nfe=step.nfe, nbe=step.nbe, rejected=step.rejected)


class EvaluationCounter(_StepRecorder):
    """Logs NFE, NBE, NTE, rejected steps, the tolerance and the loss, in one row.

    A row holds the means since the last one, and is written every `log_every_n_steps` steps and
    after the last. It goes straight to the loggers: `self.log` would cost more than a small step.
    Under DDP the counts are rank 0's.
    """

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, float] = {}
        self._logged: Counter[str] = Counter()
        self._losses: list[Tensor] = []
        self._clock = 0.0

    def summary(self) -> dict[str, float]:
        """The whole run's means per step, and its totals."""
        steps = self.totals["steps"]
        means = {f"train/{name}": self.totals[name] / max(steps, 1) for name in ("nfe", "nbe")}
        seconds = self.totals["milliseconds"] / 1000
        return {**means, "train/nte": self.nte, "train/steps": steps, "train/seconds": seconds}

    def on_train_start(self, *_: Any) -> None:
        self._clock = time.perf_counter()
        self._logged = self.totals.copy()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        self._finish_step()
        self._tick()
        if outputs and "loss" in outputs:
            self._losses.append(outputs["loss"])
        if self.totals["steps"] % max(trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            self._write(trainer, pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._write(trainer, pl_module)

    def on_validation_end(self, *_: Any) -> None:
        self._tick()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._write(trainer, pl_module)

    def _tick(self) -> None:
        if self._clock:
            elapsed = int(1000 * (time.perf_counter() - self._clock))
            self.totals["milliseconds"] += elapsed
            self._clock += elapsed / 1000

    def _write(self, trainer: Trainer, pl_module: LightningModule) -> None:
        window, self._logged = self.totals - self._logged, self.totals.copy()
        if not window["steps"]:
            return
        row = {
            f"train/{name}": window[name] / window["steps"] for name in ("nfe", "nbe", "rejected")
        }
        row |= {"train/nte": self.nte, "train/seconds": self.totals["milliseconds"] / 1000}
        row["train/lr"] = trainer.optimizers[0].param_groups[0]["lr"]
        if self._losses:
            row["train/loss"], self._losses = float(torch.stack(self._losses).nanmean()), []
        for integrator in find_integrators(pl_module)[:1]:
            if integrator.solver.adaptive and window["nfe"]:
                row |= {
                    "solver/rtol": integrator.solver.rtol,
                    "solver/atol": integrator.solver.atol,
                }
        self.latest = row
        for logger in trainer.loggers:
            logger.log_metrics(row, step=trainer.global_step)


class EvaluationBudget(_StepRecorder):
    """Ends training, after one last validation, once NTE reaches `max_evaluations` on any rank."""

    def __init__(self, max_evaluations: int) -> None:
        super().__init__()
        check_positive("trainer.max_evaluations", max_evaluations)
        self.max_evaluations = max_evaluations

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._finish_step()
        if trainer.strategy.reduce_boolean_decision(self.nte >= self.max_evaluations, all=False):
            trainer.should_stop = True
