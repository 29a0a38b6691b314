"""The LightningModule for densities, and its objectives."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from odeflow.data.splits import Rows
from odeflow.errors import InputError, check_choice, check_positive
from odeflow.flows.cnf import CNF, normal_log_prob
from odeflow.flows.flow_matching import TIME_POWER, flow_matching_losses
from odeflow.models.density import DensityModel
from odeflow.training.optimisation import Optimisation
from odeflow.training.task import Task

OBJECTIVES = ("likelihood", "flow_matching", "staged")
# The likelihood stage only polishes, so it runs at this share of the learning rate.
POLISH_RATE = 0.03


@dataclass(frozen=True)
class Objective:
    """What a density minimises.

    Attributes:
        name: `staged` is flow matching, then likelihood for the last `likelihood_share` of steps.
        kinetic: The weight on the integral of |f|^2 in likelihood steps.
        jacobian: The weight on the integral of |df/dx|_F^2 in likelihood steps. Both are from
            Finlay et al., "How to Train Your Neural ODE".
        time_power: Flow matching draws its times as uniform numbers to this power.
    """

    name: str = "likelihood"
    kinetic: float = 0.0
    jacobian: float = 0.0
    likelihood_share: float = 0.03
    time_power: float = TIME_POWER

    def __post_init__(self) -> None:
        check_choice("objective", self.name, OBJECTIVES)
        for key in ("kinetic", "jacobian", "likelihood_share"):
            check_positive(f"objective.{key}", getattr(self, key), zero=True)
        check_positive("objective.time_power", self.time_power)
        if self.likelihood_share > 1:
            raise InputError("objective.likelihood_share must be between 0 and 1")


class DensityTask(Task[DensityModel]):
    def __init__(
        self,
        model: DensityModel,
        optimisation: Optimisation | None = None,
        patience: int | None = None,
        objective: Objective | None = None,
    ) -> None:
        super().__init__(model, optimisation, patience)
        self.objective = objective or Objective()

    @property
    def matching_steps(self) -> float:
        """How many steps of flow matching come before the likelihood takes over."""
        if self.objective.name == "staged":
            steps = self.planned_steps
            return steps - max(1, round(steps * self.objective.likelihood_share))
        return float("inf") if self.objective.name == "flow_matching" else 0

    @property
    def solving_steps(self) -> float:
        return max(0, self.planned_steps - self.matching_steps)

    @property
    def trains_through_solver(self) -> bool:
        return super().trains_through_solver and self.global_step > self.matching_steps

    @property
    def is_warming_up(self) -> bool:
        return self.objective.name == "staged" and self.global_step <= self.matching_steps

    def row_losses(self, batch: Rows) -> Tensor:
        flow, objective = self.model.flow, self.objective
        if not isinstance(flow, CNF):
            return self.model.losses(*batch)
        z, context, log_jacobian = self.model.to_flow(*batch)
        if self.global_step < self.matching_steps:
            return flow_matching_losses(flow, z, context, objective.time_power)
        moved = flow.transform(z, context, penalties=bool(objective.kinetic or objective.jacobian))
        penalty = objective.kinetic * moved.kinetic + objective.jacobian * moved.jacobian
        return penalty - normal_log_prob(moved.points) - moved.log_det - log_jacobian

    def learning_rate(self) -> float:
        if self.objective.name != "staged":
            return super().learning_rate()
        step, switch = self.global_step, int(self.matching_steps)
        if step < switch:
            return self.optimisation.rate(step, switch)
        return POLISH_RATE * self.optimisation.rate(step - switch, self.planned_steps - switch)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.objective.name == "staged" and self.global_step == self.matching_steps:
            # The moments of one objective's gradients would misjudge the other's.
            optimizer = self.trainer.optimizers[0]
            optimizer.load_state_dict(self.configure_optimizers().state_dict())
