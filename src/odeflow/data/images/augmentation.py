"""Crop and flip whole batches at once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from odeflow.errors import check_positive


@dataclass(frozen=True)
class Augmentation:
    """Shifts each image by up to `crop` pixels, repeating its edge, and mirrors half of them."""

    crop: int = 0
    flip: bool = False

    def __post_init__(self) -> None:
        check_positive("data.crop", self.crop, whole=True, zero=True)

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        count, channels, height, width = images.shape
        down, right = rng.integers(-self.crop, self.crop + 1, (2, count, 1))
        rows = (np.arange(height) + down).clip(0, height - 1)
        columns = (np.arange(width) + right).clip(0, width - 1)
        if self.flip:
            columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
        pixels = torch.from_numpy(rows[:, :, None] * width + columns[:, None, :])
        index = pixels.view(count, 1, -1).expand(-1, channels, -1)
        return images.flatten(2).gather(2, index).view_as(images)
