"""Distributions over 8-bit pixels that are independent given the decoder's output."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from odeflow.errors import check_choice, check_positive

LEVELS = 256


class Likelihood(ABC):
    """`outputs` has the shape (batch, size, channels, height, width)."""

    size: int

    @abstractmethod
    def log_prob(self, outputs: Tensor, pixels: Tensor) -> Tensor:
        """Of each pixel."""

    @abstractmethod
    def mean(self, outputs: Tensor) -> Tensor:
        """Each pixel's expected value, from 0 to 255."""

    def centred_on(self, image: Tensor) -> Tensor:
        """Outputs, for one image, whose mean is about this image."""
        return image.new_zeros(self.size, *image.shape)


class Categorical(Likelihood):
    size = LEVELS

    def log_prob(self, outputs: Tensor, pixels: Tensor) -> Tensor:
        return -F.cross_entropy(outputs, pixels.long(), reduction="none")

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1).movedim(1, -1) @ torch.arange(LEVELS).to(outputs)


class Bernoulli(Likelihood):
    """The probability of the image after thresholding at half intensity."""

    size = 1

    def log_prob(self, outputs: Tensor, pixels: Tensor) -> Tensor:
        return F.logsigmoid(torch.where(pixels >= LEVELS // 2, outputs[:, 0], -outputs[:, 0]))

    def mean(self, outputs: Tensor) -> Tensor:
        return 255 * outputs[:, 0].sigmoid()

    def centred_on(self, image: Tensor) -> Tensor:
        return (image / 255).logit(0.01)[None]


class LogisticMixture(Likelihood):
    """Logistics integrated over each level, with 0 and 255 taking the tails.

    Source: Salimans et al., "PixelCNN++".
    """

    # In levels. An output of zero is a mid-grey, and one unit of output moves it this far.
    REACH = 64.0
    START_SCALE = 16.0
    MIN_LOG_SCALE = -4.0

    def __init__(self, components: int = 1) -> None:
        check_positive("model.components", components, whole=True)
        self.size = 3 * components

    def log_prob(self, outputs: Tensor, pixels: Tensor) -> Tensor:
        log_weights, centres, log_scales = self._unpack(outputs)
        pixels, precision = pixels.unsqueeze(1), (-log_scales).exp()
        distance = (pixels - centres) * precision
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which cannot cancel.
        below, above = (
            F.logsigmoid(distance + precision / 2),
            F.logsigmoid(precision / 2 - distance),
        )
        inside = below + above + (-(-precision).expm1()).log()
        log_mass = torch.where(pixels == 0, below, torch.where(pixels == 255, above, inside))
        return (log_weights + log_mass).logsumexp(1)

    def mean(self, outputs: Tensor) -> Tensor:
        log_weights, centres, _ = self._unpack(outputs)
        return (log_weights.exp() * centres.clamp(0, 255)).sum(1)

    def centred_on(self, image: Tensor) -> Tensor:
        outputs = super().centred_on(image)
        outputs.chunk(3)[1].copy_((image - 127.5) / self.REACH)
        return outputs

    def _unpack(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, centres, log_scales = outputs.chunk(3, 1)
        log_scales = (log_scales + math.log(self.START_SCALE)).clamp(self.MIN_LOG_SCALE, 10)
        return logits.log_softmax(1), 127.5 + self.REACH * centres, log_scales


def make_likelihood(name: str, components: int = 1) -> Likelihood:
    check_choice("model.likelihood", name, ["categorical", "logistic", "bernoulli"])
    if name == "logistic":
        return LogisticMixture(components)
    return Categorical() if name == "categorical" else Bernoulli()
