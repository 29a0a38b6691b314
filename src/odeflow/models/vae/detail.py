"""A second layer of latents, for the fine detail that one vector cannot carry."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.errors import check_positive

# In levels: the size of a typical error in the image that z alone gives.
ERROR_SCALE = 8.0


class Detail(nn.Module):
    """A grid of standard normal latents u, which shift the decoder's outputs linearly.

    Neighbouring pixels err together, which independent pixels cannot express. Being convolutional,
    this learns that from few images. q(u | z, x) is a Gaussian that sees the error of the image
    that z gives, and the decoder's last features scale both directions from place to place.

    Args:
        grid: The number of latents at each place, and the height and width of the features.
        width: The features' channels.
    """

    def __init__(self, grid: tuple[int, int, int], width: int, channels: int, outputs: int) -> None:
        super().__init__()
        check_positive("model.detail", depth := grid[0], whole=True)
        self.grid = torch.Size(grid)
        self.local = nn.Conv2d(width, 2 * width + depth, 1)
        self.read = nn.Conv2d(channels, width, 4, 2, 1)
        self.infer = nn.Conv2d(width, 2 * depth, 3, padding=1)
        self.spread = nn.Conv2d(depth, width, 3, padding=1, bias=False)
        self.write = nn.ConvTranspose2d(width, outputs, 4, 2, 1, bias=False)
        with torch.no_grad():
            self.write.weight *= 0.1

    def forward(self, features: Tensor, error: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The shift for one draw of u, and that draw's log q(u | z, x) - log p(u)."""
        height, width = error.shape[2:]
        margins = [0, 2 * self.grid[2] - width, 0, 2 * self.grid[1] - height]
        error = F.pad(error / ERROR_SCALE, margins).contiguous(memory_format=torch.channels_last)
        sizes = [features.shape[1], features.shape[1], self.grid[0]]
        read_gain, write_gain, raw_offset = self.local(features).split(sizes, 1)
        mean, raw = self.infer(self.read(error) * (1 + read_gain)).to(noise.dtype).chunk(2, 1)
        log_scale, noise = F.logsigmoid(raw + raw_offset), noise.unflatten(1, self.grid)
        u = mean + log_scale.exp() * noise
        shift = self.write(self.spread(u) * (1 + write_gain))[..., :height, :width] / 4
        return shift, ((u.square() - noise.square()) / 2 - log_scale).sum((1, 2, 3))
