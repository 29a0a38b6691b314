"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn

from odeflow.errors import check_choice, check_positive

OPTIMISERS = ("adam", "adamw", "adamax", "soap", "muon")
SCHEDULES = ("constant", "linear", "plateau")
WARMUP_SHARE = 0.05
# Muon is for hidden layers. Thinner weights, such as a head's, are left to AdamW.
MUON_MIN_SIDE = 16


@dataclass(frozen=True)
class Optimisation:
    """How weights are updated.

    Attributes:
        name: `adam` and `adamax` add the decay to the gradient, as the thesis did; `adamw`,
            `soap` and `muon` decouple it.
        schedule: `linear` warms up and then falls to zero at the last step. `plateau` divides the
            rate by ten after each `plateau_patience` validations without gain, twice at most.
        clip: The largest gradient norm, or None.
        max_skipped: How many batches in a row may fail before training stops.
    """

    name: str = "adamw"
    lr: float = 1e-3
    weight_decay: float = 0.0
    schedule: str = "linear"
    clip: float | None = None
    plateau_patience: int = 10
    max_skipped: int = 5

    def __post_init__(self) -> None:
        check_choice("optimizer.name", self.name, OPTIMISERS)
        check_choice("optimizer.schedule", self.schedule, SCHEDULES)
        check_positive("optimizer.lr", self.lr)
        check_positive("optimizer.weight_decay", self.weight_decay, zero=True)
        check_positive("optimizer.plateau_patience", self.plateau_patience, whole=True)
        check_positive("optimizer.max_skipped", self.max_skipped, whole=True, zero=True)
        if self.clip is not None:
            check_positive("optimizer.clip", self.clip)

    def build(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        lr, decay = self.lr, self.weight_decay
        if self.name == "soap":
            from pytorch_optimizer import SOAP

            return SOAP(parameters, lr, (0.9, 0.99), weight_decay=decay, precondition_frequency=40)
        if self.name == "muon":
            from pytorch_optimizer import Muon

            weights = list(parameters)
            groups = [
                {"params": [w for w in weights if _is_hidden(w) == hidden], "use_muon": hidden}
                for hidden in (True, False)
            ]
            return Muon(groups, lr, 0.9, decay, use_adjusted_lr=True, adamw_betas=(0.9, 0.99))
        if self.name == "adamax":
            return torch.optim.Adamax(parameters, lr, eps=1e-7, weight_decay=decay, foreach=True)
        if self.name == "adam":
            return torch.optim.Adam(parameters, lr, weight_decay=decay, fused=True)
        return torch.optim.AdamW(parameters, lr, (0.9, 0.99), weight_decay=decay, fused=True)

    def rate(self, step: int, steps: float, longest_plateau: int = 0) -> float:
        """The learning rate of `step`, counted from 0, out of `steps`."""
        if self.schedule == "plateau":
            return self.lr * 0.1 ** min(2, max(0, longest_plateau - 1) // self.plateau_patience)
        if self.schedule == "constant" or not 0 < steps < math.inf:
            return self.lr
        rising, falling = (
            (step + 1) / (WARMUP_SHARE * steps),
            (1 - step / steps) / (1 - WARMUP_SHARE),
        )
        return self.lr * min(1.0, rising, falling)


def _is_hidden(weight: nn.Parameter) -> bool:
    return weight.ndim in (2, 4) and min(len(weight), weight[0].numel()) >= MUON_MIN_SIDE
