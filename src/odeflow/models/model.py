"""What training and evaluation need from a model of any family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn


class Model(nn.Module, ABC):
    """Examples are `x`; `y` holds their contexts or classes, if the task has any."""

    #: The name of the mean of `losses`, which chooses the best checkpoint.
    figure: ClassVar[str]

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor | None) -> None:
        """Set what is computed from the training examples rather than learned."""

    @abstractmethod
    def losses(self, x: Tensor, y: Tensor | None) -> Tensor:
        """Each example's loss in nats, with gradients, on whichever solver is due."""

    @abstractmethod
    def measure(self, x: Tensor, y: Tensor | None, final: bool) -> dict[str, float]:
        """The figures of a whole split. Unless `final`, cheaper unbiased estimates will do."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def in_chunks(
        self, function: Callable[..., Tensor], rows: int, *tensors: Tensor | None
    ) -> Tensor:
        """Apply a function to so many rows at a time, to bound memory and stay in cache."""
        first = tensors[0]
        assert first is not None
        rows = max(1, rows) * (1 if self.device.type == "cpu" else 8)
        results = []
        for start in range(0, max(len(first), 1), rows):
            part = (t if t is None else t[start : start + rows].to(self.device) for t in tensors)
            results.append(function(*part).to(first.device))
        return torch.cat(results)
