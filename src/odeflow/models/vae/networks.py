"""Encoder and decoder pairs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from odeflow.errors import InputError, check_positive
from odeflow.models.vae.detail import Detail

FEATURES = 256
SMALLEST_SIDE = 8


class Networks(NamedTuple):
    """The encoder gives `FEATURES` numbers; the decoder gives `outputs` for each pixel.

    `detail` reads the features that enter the decoder's last module.
    """

    encoder: nn.Module
    decoder: nn.Sequential
    detail: Detail | None = None


class _Gated(nn.Module):
    """Both halves of a(x) * sigmoid(b(x)) come from one convolution of twice the width."""

    def __init__(self, convolution: nn.Module) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.glu(self.convolution(x), 1)


class _PixelBias(nn.Module):
    """Crops to the image's size and adds a bias for each pixel, which convolutions cannot learn."""

    def __init__(self, outputs: int, height: int, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs, height, width))

    def forward(self, x: Tensor) -> Tensor:
        return x[..., : self.bias.shape[1], : self.bias.shape[2]] + self.bias


def gated_networks(shape: Sequence[int], latent: int, outputs: int) -> Networks:
    """The thesis's pair, from van den Berg et al., "Sylvester Normalizing Flows"."""
    channels, height, width = shape
    if height % 4 or width % 4:
        raise InputError(
            "model.networks=gated needs sides that divide by 4: use light, or data.size"
        )
    whole = (height // 4, width // 4)
    down = [(channels, 32, 1), (32, 32, 2), (32, 64, 1), (64, 64, 2), (64, 64, 1)]
    up = [(64, 64, 1), (64, 32, 2), (32, 32, 1), (32, 32, 2), (32, 32, 1)]
    encoder = nn.Sequential(
        *(_Gated(nn.Conv2d(i, 2 * o, 5, stride, 2)) for i, o, stride in down),
        _Gated(nn.Conv2d(64, 2 * FEATURES, whole)),
        nn.Flatten(),
    )
    decoder = nn.Sequential(
        nn.Unflatten(1, (latent, 1, 1)),
        _Gated(nn.ConvTranspose2d(latent, 128, whole)),
        *(_Gated(nn.ConvTranspose2d(i, 2 * o, 5, stride, 2, stride - 1)) for i, o, stride in up),
        nn.Conv2d(32, 256, 5, padding=2),
        nn.Conv2d(256, outputs, 1),
    )
    return Networks(encoder, decoder)


def light_networks(
    shape: Sequence[int],
    latent: int,
    outputs: int,
    width: int = 32,
    dropout: float = 0.0,
    detail: int = 0,
) -> Networks:
    """Strided convolutions that halve any image until it is at most 8 pixels a side."""
    check_positive("model.width", width, whole=True)
    if not 0 <= dropout < 1:
        raise InputError(f"model.dropout must lie between 0 and 1; got {dropout}")
    levels = max(1, math.ceil(math.log2(max(shape[1:]) / SMALLEST_SIDE)))
    widths = [width * min(2**level, 4) for level in range(levels)]
    core = (widths[-1], *(math.ceil(side / 2**levels) for side in shape[1:]))
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for inputs, channels in pairwise([shape[0], *widths]):
        encoder.extend([nn.Conv2d(inputs, channels, 5, 2, 2), nn.SiLU()])
    encoder.extend(
        [nn.Flatten(), nn.Dropout(dropout), nn.Linear(math.prod(core), FEATURES), nn.SiLU()]
    )
    # Features set the weights of a posterior's flow, which blows up if they grow.
    encoder.append(nn.RMSNorm(FEATURES, 1e-2, elementwise_affine=False))
    decoder.extend([nn.Linear(latent, math.prod(core)), nn.SiLU(), nn.Dropout(dropout)])
    decoder.append(nn.Unflatten(1, core))
    for inputs, channels in pairwise(reversed(widths)):
        decoder.extend([nn.ConvTranspose2d(inputs, channels, 4, 2, 1), nn.SiLU()])
    head = nn.Sequential(
        nn.ConvTranspose2d(width, outputs, 4, 2, 1), _PixelBias(outputs, *shape[1:])
    )
    decoder.extend([nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), head])
    grid = (detail, core[1] * 2 ** (levels - 1), core[2] * 2 ** (levels - 1))
    networks = Networks(
        encoder, decoder, Detail(grid, width, shape[0], outputs) if detail else None
    )
    # The layout in which `Pixels` hands over the images.
    for network in filter(None, networks):
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return networks
