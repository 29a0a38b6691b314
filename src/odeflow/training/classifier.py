"""The LightningModule for classifiers."""

from torch import Tensor

from odeflow.data.splits import Rows
from odeflow.errors import InputError
from odeflow.models.classifier import Classifier
from odeflow.training.optimisation import Optimisation
from odeflow.training.task import Task


class ClassifierTask(Task[Classifier]):
    def __init__(
        self,
        model: Classifier,
        optimisation: Optimisation | None = None,
        patience: int | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(model, optimisation, patience)
        if not 0 <= label_smoothing < 1:
            raise InputError(f"model.label_smoothing must lie in [0, 1); got {label_smoothing}")
        self.label_smoothing = label_smoothing

    def row_losses(self, batch: Rows) -> Tensor:
        return self.model.losses(batch[0], batch[1], self.label_smoothing) + self.model.penalty()
