"""The LightningModule for VAEs."""

from torch import Tensor

from odeflow.data.splits import Rows
from odeflow.errors import check_positive
from odeflow.models.vae import VAE
from odeflow.training.optimisation import Optimisation
from odeflow.training.task import Task


class VAETask(Task[VAE]):
    """The KL term's weight rises linearly to 1 over `warmup_steps`; validation always uses 1."""

    def __init__(
        self,
        model: VAE,
        optimisation: Optimisation | None = None,
        patience: int | None = None,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__(model, optimisation, patience)
        check_positive("model.warmup_steps", warmup_steps, zero=True)
        self.warmup_steps = warmup_steps

    @property
    def is_warming_up(self) -> bool:
        return self.global_step < self.warmup_steps

    def row_losses(self, batch: Rows) -> Tensor:
        beta = min(1.0, (self.global_step + 1) / max(self.warmup_steps, 1))
        return self.model.losses(batch[0], beta=beta)
