"""Schedules for the training solver's tolerance."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from odeflow.errors import InputError, check_positive
from odeflow.ode import Integrator, Solver, SolverError, find_integrators, solving_with
from odeflow.ode.statistics import record_solves
from odeflow.randomness import seeded

# The thesis's starting tolerances: 1e-1 for its second-order solver and 1e-3 for dopri5.
LOW_ORDER_START, HIGH_ORDER_START = 1e-1, 1e-3


class _ToleranceSchedule(Callback):
    """Changes the solvers during training, and restores them afterwards."""

    def __init__(self) -> None:
        self._given: list[tuple[Integrator, Solver]] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        parts = find_integrators(pl_module)
        self._given = [(part, part.solver) for part in parts if part.solver.adaptive]
        if not self._given:
            raise InputError("a tolerance schedule needs a model with an adaptive solver")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for part, solver in self._given:
            part.solver = solver


class ExponentialTolerance(_ToleranceSchedule):
    """tol(n) = max(final, start * (final / start)^(n / warmup_steps)), from the thesis's 5.1.

    The final tolerances are the solver's own. Step n counts from 0.
    """

    def __init__(
        self, warmup_steps: int, start_rtol: float | None = None, start_atol: float | None = None
    ) -> None:
        super().__init__()
        check_positive("tolerance.warmup_steps", warmup_steps, zero=True)
        for name, value in (("start_rtol", start_rtol), ("start_atol", start_atol)):
            if value is not None:
                check_positive(f"tolerance.{name}", value)
        self.warmup_steps, self.start_rtol, self.start_atol = warmup_steps, start_rtol, start_atol

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        done = min(1.0, trainer.global_step / self.warmup_steps) if self.warmup_steps else 1.0
        for part, final in self._given:
            usual = LOW_ORDER_START if final.scheme.order <= 2 else HIGH_ORDER_START
            rtol, atol = (
                max(end, (start or usual) ** (1 - done) * end**done)
                for start, end in ((self.start_rtol, final.rtol), (self.start_atol, final.atol))
            )
            part.solver = replace(final, rtol=rtol, atol=atol)


class AdaptiveTolerance(_ToleranceSchedule):
    """Keeps the solver's error a small share of the minibatch noise.

    Every `interval` steps, the batch is solved again with the current and with the tight solver.
    The error is the mean absolute difference of the rows' losses, and the noise is the standard
    error of their mean. These solves count as training evaluations.

    Args:
        error_share: The error to aim for, as a share of the noise.
        max_rtol: The loosest relative tolerance. The solver's own is where the schedule starts.
        row_losses: Gives each row's loss for a batch; by default the module's `row_losses`.
    """

    def __init__(
        self,
        interval: int = 50,
        error_share: float = 0.1,
        max_rtol: float = 0.1,
        row_losses: Callable[[Any], Tensor] | None = None,
    ) -> None:
        super().__init__()
        check_positive("tolerance.interval", interval, whole=True)
        check_positive("tolerance.error_share", error_share)
        check_positive("tolerance.max_rtol", max_rtol)
        self.interval, self.error_share, self.max_rtol = interval, error_share, max_rtol
        self.row_losses = row_losses
        self.scale = 1.0
        self._batch: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        if self.row_losses is None and not hasattr(pl_module, "row_losses"):
            raise InputError("AdaptiveTolerance needs row_losses, as an argument or a method")

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._batch = batch
        for part, given in self._given:
            part.solver = replace(given, rtol=given.rtol * self.scale, atol=given.atol * self.scale)

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any
    ) -> None:
        if trainer.global_step % self.interval:
            return
        excess = torch.tensor(self._excess(pl_module, trainer.global_step), device=pl_module.device)
        excess = trainer.strategy.reduce(excess, reduce_op="mean")
        # The root damps the noise of one batch; tightening may be faster than loosening.
        factor = min(3.0, max(0.1, max(float(excess), 1e-9) ** -0.5))
        part, given = self._given[0]
        tolerance = given.rtol or given.atol
        floor = min(1.0, (part.eval_solver.rtol or part.eval_solver.atol) / tolerance)
        self.scale = max(floor, min(self.scale * factor, self.max_rtol / tolerance))

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.scale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.scale = state_dict["scale"]

    @torch.no_grad()
    def _excess(self, pl_module: Any, step: int) -> float:
        """The error over the error allowed; 1 where the step solves nothing."""
        row_losses, part = self.row_losses or pl_module.row_losses, self._given[0][0]
        try:
            with seeded(step), record_solves() as solves:
                current = row_losses(self._batch)
            with seeded(step), solving_with(pl_module, replace(part.eval_solver, norm="batch")):
                tight = row_losses(self._batch)
        except SolverError:
            return math.inf
        noise = tight.std() / math.sqrt(len(tight))
        excess = float((current - tight).abs().mean() / (self.error_share * noise))
        return excess if solves and not math.isnan(excess) else 1.0
