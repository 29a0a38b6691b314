"""Flows that reshape the encoder's Gaussian.

Each maps a draw, the encoder's features and a kind of trace to the new draw and log |det J|.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.errors import import_extra
from odeflow.flows.cnf import CNF


class Gaussian(nn.Module):
    def forward(self, z: Tensor, features: Tensor, trace: str | None) -> tuple[Tensor, Tensor]:
        return z, z.new_zeros(len(z))


class Planar(nn.Module):
    """z + u tanh(w . z + b).

    Source: Rezende and Mohamed, "Variational Inference with Normalizing Flows".
    """

    def __init__(self, latent: int, features: int, flows: int) -> None:
        super().__init__()
        self.latent = latent
        self.amortiser = nn.Linear(features, flows * (2 * latent + 1))

    def forward(self, z: Tensor, features: Tensor, trace: str | None) -> tuple[Tensor, Tensor]:
        log_det = z.new_zeros(len(z))
        for settings in self.amortiser(features).split(2 * self.latent + 1, 1):
            u, w, b = settings.split(self.latent, 1)
            # Moving u along w until w . u is above -1 keeps the map invertible.
            product = (w * u).sum(1, keepdim=True)
            bounded = F.softplus(product) - 1
            u = u + (bounded - product) * w / w.square().sum(1, keepdim=True)
            bend = torch.tanh((w * z).sum(1, keepdim=True) + b)
            z, log_det = z + u * bend, log_det + torch.log1p((1 - bend**2) * bounded)[:, 0]
        return z, log_det


class InverseAutoregressive(nn.Module):
    """Kingma et al., "Improved Variational Inference with Inverse Autoregressive Flow", by zuko."""

    def __init__(self, latent: int, features: int, flows: int) -> None:
        super().__init__()
        zuko = import_extra("zuko", "baselines", "model.posterior=iaf")
        self.transform = zuko.flows.MAF(
            latent, features, flows, hidden_features=(128, 128)
        ).transform

    def forward(self, z: Tensor, features: Tensor, trace: str | None) -> tuple[Tensor, Tensor]:
        return self.transform(features).call_and_ladj(z)


class Continuous(nn.Module):
    """Stacked CNFs, each given its own context by a linear map of the encoder's features.

    A field with no `context_dim` of its own gets the features as they are.

    Args:
        gain: Scales the contexts. Adam moves all of a map's weights at once, so at a high rate
            a context would otherwise jump by `features` times that rate.
    """

    def __init__(self, flows: Sequence[CNF], features: int, gain: float = 1.0) -> None:
        super().__init__()
        self.gain = gain
        self.flows = nn.ModuleList(flows)
        sizes = [getattr(flow.fields[0], "context_dim", None) for flow in flows]
        self.amortisers = nn.ModuleList(
            nn.Linear(features, n) if n else nn.Identity() for n in sizes
        )

    def forward(self, z: Tensor, features: Tensor, trace: str | None) -> tuple[Tensor, Tensor]:
        log_det = z.new_zeros(len(z))
        for flow, amortiser in zip(self.flows, self.amortisers, strict=True):
            assert isinstance(flow, CNF)
            context = self.gain * amortiser(features).to(z.dtype)
            z, change, *_ = flow.transform(z, context, trace=trace)
            log_det = log_det + change
        return z, log_det
