"""Scale images for a network."""

import torch
from torch import Tensor, nn

MAX_FIT_IMAGES = 5_000


def fit_sample(images: Tensor) -> Tensor:
    """Enough of the images to take statistics from, as floats."""
    return images[:: 1 + len(images) // MAX_FIT_IMAGES].float()


class Pixels(nn.Module):
    """uint8 images to floats: each channel standardised on the training set, or just in [0, 1]."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int, standardise: bool = True) -> None:
        super().__init__()
        self.standardise = standardise
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("scale", torch.full((channels, 1, 1), 255.0))

    def fit(self, images: Tensor) -> None:
        if self.standardise:
            scale, mean = torch.std_mean(fit_sample(images), (0, 2, 3))
            self.mean.copy_(mean.view_as(self.mean))
            self.scale.copy_(scale.clamp(min=1).view_as(self.scale))

    def forward(self, images: Tensor) -> Tensor:
        return (images.contiguous(memory_format=torch.channels_last) - self.mean) / self.scale
