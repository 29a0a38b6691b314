"""What the three LightningModules share: a guarded step, schedules, validation and stopping."""

import logging
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from odeflow.data.splits import Rows
from odeflow.errors import OdeflowError
from odeflow.memory import keep_freed_memory
from odeflow.models.model import Model
from odeflow.ode import SolverError, SolveStats, find_integrators, record_solves, solving_with
from odeflow.randomness import seeded
from odeflow.training.optimisation import Optimisation

log = logging.getLogger("odeflow")
ModelType = TypeVar("ModelType", bound=Model)

GAP_ROWS = 256
# In nats. Solver error of this size is enough to reorder models.
GAP_WARNING = 0.05


class TrainingError(OdeflowError, RuntimeError):
    """Training could not go on."""


@dataclass
class Progress:
    """What a resumed run must remember. Plateaus are counted in validations without gain."""

    best: float = math.inf
    best_step: int = -1
    validated_step: int = -1
    plateau: int = 0
    longest_plateau: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    warned_gap: float = 0.0


class Task(LightningModule, Generic[ModelType]):
    """Trains a `Model`. A batch whose solve fails or whose gradient is not finite is skipped.

    Args:
        patience: Stop after more than this many validations without gain.
    """

    def __init__(
        self,
        model: ModelType,
        optimisation: Optimisation | None = None,
        patience: int | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.optimisation = optimisation or Optimisation()
        self.patience = patience
        self.progress = Progress()
        self._failure: str | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this some 45 times a step, and nn.Module looks long at every attribute.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def row_losses(self, batch: Rows) -> Tensor:
        """Each example's training loss."""
        return self.model.losses(*batch)

    def learning_rate(self) -> float:
        return self.optimisation.rate(
            self.global_step, self.planned_steps, self.progress.longest_plateau
        )

    @cached_property
    def planned_steps(self) -> float:
        return self.trainer.estimated_stepping_batches

    @property
    def solving_steps(self) -> float:
        """How many of the planned steps go through the solver."""
        return self.planned_steps

    @property
    def trains_through_solver(self) -> bool:
        return bool(find_integrators(self.model))

    @property
    def is_warming_up(self) -> bool:
        """Whether it is too early to take a lack of gain for a plateau."""
        return False

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimisation.build(self._weights)

    def on_train_start(self) -> None:
        keep_freed_memory()
        # An endless run leaves the decision to the solves that it has made.
        if 0 <= self.solving_steps < math.inf:
            for integrator in find_integrators(self.model):
                integrator.plan(self.solving_steps)

    def training_step(self, batch: Rows, batch_idx: int) -> Tensor:
        self._failure = None
        try:
            return self.row_losses(batch).mean()
        except SolverError as error:
            self._failure = str(error)
            return torch.full((), math.nan, device=self.device, requires_grad=True)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        # Gradients are found first and handed to DDP afterwards. A failed solve then becomes NaN
        # gradients that every rank sees, instead of an exception that leaves the others waiting.
        grads = None
        if self._failure is None:
            try:
                guarded = loss * (1 + 0 * loss.detach())  # A loss that is not finite gives NaN.
                grads = torch.autograd.grad(guarded, self._weights, materialize_grads=True)
            except SolverError as error:
                self._failure = f"in the backward pass, {error}"
        grads = grads or tuple(torch.full_like(weight, math.nan) for weight in self._weights)
        torch.autograd.backward(self._weights, grads)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        # The optimiser's own method spends longer on profiling hooks than on this.
        for weight in self._weights:
            weight.grad = None

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        rate = self.learning_rate()
        for group in optimizer.param_groups:
            group["lr"] = rate
        clip = gradient_clip_val or self.optimisation.clip or math.inf
        norm = torch.nn.utils.get_total_norm([w.grad for w in self._weights if w.grad is not None])
        if math.isfinite(size := float(norm)):
            self.progress.skipped_in_a_row = 0
            if size > clip:
                torch.nn.utils.clip_grads_with_norm_(self._weights, clip, norm)
        else:
            optimizer.zero_grad(set_to_none=True)
            self._count_skipped_batch()

    def validation_step(self, batch: Rows, batch_idx: int) -> None:
        try:
            with self._full_precision():
                figures = self._validate(Rows(*batch))
        except SolverError as error:
            log.warning("validation failed at step %d: %s", self.global_step, error)
            figures = {self.model.figure: math.inf}
        figures["loss"] = figures[self.model.figure]
        # Every rank validates on the same rows; taking one rank's figures keeps them in step.
        figures = self.trainer.strategy.broadcast(figures)
        self._log_figures("val", figures, batch)
        # Lightning would file them under the step before.
        self.log("step", torch.tensor(self.global_step, dtype=torch.float64), batch_size=1)

    def on_validation_epoch_end(self) -> None:
        progress = self.progress
        is_new = self.trainer.state.fn == "fit" and progress.validated_step != self.global_step
        if self.trainer.sanity_checking or not is_new:
            return
        figure = float(self.trainer.callback_metrics[f"val/{self.model.figure}"])
        progress.validated_step = self.global_step
        if figure < progress.best:
            progress.best, progress.best_step, progress.plateau = figure, self.global_step, 0
        elif not self.is_warming_up:
            progress.plateau += 1
        progress.longest_plateau = max(progress.longest_plateau, progress.plateau)
        if self.has_stalled:
            self.trainer.should_stop = True

    @property
    def has_stalled(self) -> bool:
        return self.patience is not None and self.progress.plateau > self.patience

    def test_step(self, batch: Rows, batch_idx: int) -> None:
        with seeded(0), self._full_precision():
            self._log_figures("test", self.model.measure(batch[0], batch[1], final=True), batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = asdict(self.progress)
        checkpoint["first_steps"] = [dict(part.first_steps) for part in find_integrators(self)]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])
        for part, steps in zip(find_integrators(self), checkpoint["first_steps"], strict=True):
            part.first_steps = dict(steps)

    @cached_property
    def _weights(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def _validate(self, rows: Rows) -> dict[str, float]:
        with record_solves() as solves, seeded(0), self._controlling_the_mean():
            figures = self.model.measure(*rows, final=False)
        figures["nfe"] = SolveStats.total(solves).nfe / max(len(solves), 1)
        if self.trains_through_solver:
            figures["solver_gap"] = self._solver_gap(rows.take(slice(GAP_ROWS)))
        return figures

    def _full_precision(self) -> torch.autocast:
        """Mixed precision is for training: no figure is reported from it."""
        return torch.autocast(self.device.type, enabled=False)

    def _controlling_the_mean(self) -> AbstractContextManager[None]:
        """Validation reports means only, so the hardest row need not set the step size."""
        for integrator in find_integrators(self.model):
            return solving_with(self.model, replace(integrator.eval_solver, norm="batch"))
        return nullcontext()

    def _log_figures(self, stage: str, figures: dict[str, float], batch: Rows) -> None:
        for name, value in figures.items():
            self.log(f"{stage}/{name}", value, batch_size=len(batch[0]))

    def _count_skipped_batch(self) -> None:
        self.progress.skipped += 1
        self.progress.skipped_in_a_row += 1
        cause = self._failure or "the loss or its gradient is not finite; lower optimizer.lr"
        if self.progress.skipped_in_a_row > self.optimisation.max_skipped:
            count = self.progress.skipped_in_a_row
            raise TrainingError(
                f"{count} batches in a row failed at step {self.global_step}: {cause}"
            )
        if self.progress.skipped_in_a_row == 1:
            log.warning("skipped the batch of step %d: %s", self.global_step, cause)

    def _solver_gap(self, rows: Rows) -> float:
        """How much better the training solver makes the figure look than it is."""
        with seeded(0):
            tight = self.model.losses(*rows)
        with seeded(0), solving_with(self.model, find_integrators(self.model)[0].solver):
            gap = float((tight - self.model.losses(*rows)).mean())
        if gap > max(GAP_WARNING, 2 * self.progress.warned_gap):
            self.progress.warned_gap = gap
            log.warning(
                "the training solver flatters the loss by %.3g nats: the model is learning its "
                "error. Tighten solver.rtol and solver.atol, or raise solver.steps",
                gap,
            )
        return gap
