"""Classifiers around an ODE block, for vectors and images."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.dynamics.evolving import EvolvingField
from odeflow.errors import check_positive
from odeflow.models.blocks import ODEBlock, ResidualBlock
from odeflow.models.features import Features
from odeflow.models.model import Model
from odeflow.models.pixels import Pixels

Block = ODEBlock | ResidualBlock
MakeBlock = Callable[[int], Block]


class Classifier(Model):
    """Inputs, an optional stem, `augment` zeros, the block, an optional tail and a linear head.

    The extra zeros are from Dupont et al., "Augmented Neural ODEs": with them, paths can pass
    each other. Build one with `for_vectors` or `for_images`.
    """

    figure = "cross_entropy"

    def __init__(
        self,
        inputs: Features | Pixels,
        stem: nn.Module,
        augment: int,
        block: Block,
        tail: nn.Module,
        head: nn.Linear,
    ) -> None:
        super().__init__()
        self.inputs, self.stem, self.augment = inputs, stem, augment
        self.block, self.tail, self.head = block, tail, head

    @classmethod
    def for_vectors(
        cls, features: Features, classes: int, make_block: MakeBlock, augment: int = 0
    ) -> "Classifier":
        """`make_block` is given the state's dimension."""
        check_positive("model.augment", augment, whole=True, zero=True)
        dim = features.dim + augment
        block, head = make_block(dim), nn.Linear(dim, classes)
        return cls(features, nn.Identity(), augment, block, nn.Identity(), head)

    @classmethod
    def for_images(
        cls,
        shape: Sequence[int],
        classes: int,
        make_block: MakeBlock,
        augment: int = 0,
        stem: Sequence[int] = (),
        tail: Sequence[int] = (),
        standardise: bool = True,
    ) -> "Classifier":
        """`stem` and `tail` give the channels of stages that each halve the image."""
        check_positive("model.augment", augment, whole=True, zero=True)
        channels = [shape[0], *stem][-1] + augment
        sides = [math.ceil(side / 2 ** (len(stem) + len(tail))) for side in shape[1:]]
        head = nn.Linear([channels, *tail][-1] * math.prod(sides), classes)
        before, after = _stages([shape[0], *stem]), _stages([channels, *tail])
        pixels = Pixels(shape[0], standardise)
        return cls(pixels, before, augment, make_block(channels), after, head)

    def fit(self, x: Tensor, y: Tensor | None = None) -> None:
        self.inputs.fit(x)

    def start_state(self, x: Tensor) -> Tensor:
        state = self.stem(self.inputs(x).to(self.head.weight.dtype))
        return (
            F.pad(state, [0, 0] * (state.ndim - 2) + [0, self.augment]) if self.augment else state
        )

    def features(self, x: Tensor) -> Tensor:
        """What the linear head sees."""
        return self.tail(self.block(self.start_state(x))).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x)).to(self.head.weight.dtype)

    def penalty(self) -> Tensor | float:
        """The slides' R, for evolving weights."""
        field = self.block.field
        return field.penalty() if isinstance(field, EvolvingField) and field.penalty_weight else 0.0

    def losses(self, x: Tensor, y: Tensor | None, smoothing: float = 0.0) -> Tensor:
        assert y is not None
        return F.cross_entropy(self(x), y, reduction="none", label_smoothing=smoothing)

    @torch.no_grad()
    def log_probabilities(self, x: Tensor) -> Tensor:
        return self.in_chunks(self, 2048 if x.ndim == 2 else 128, x).log_softmax(1)

    def measure(self, x: Tensor, y: Tensor | None, final: bool) -> dict[str, float]:
        assert y is not None
        scores = self.log_probabilities(x)
        accuracy = float((scores.argmax(1) == y).double().mean())
        return {"accuracy": accuracy, "cross_entropy": float(F.nll_loss(scores, y))}


def _stages(channels: Sequence[int]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        check_positive("each of model.stem and model.tail", outputs, whole=True)
        # Pooling first leaves the normalisation and the activation a quarter of the work.
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)]
        layers += [nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(outputs), nn.SiLU()]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
