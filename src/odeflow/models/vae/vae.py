"""The VAE, its bound and its importance-sampled likelihood."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.errors import check_positive
from odeflow.flows.cnf import normal_log_prob
from odeflow.models.model import Model
from odeflow.models.pixels import Pixels
from odeflow.models.vae.likelihoods import Likelihood
from odeflow.models.vae.networks import FEATURES, Networks

# How many of the decoder's outputs are held at once.
OUTPUTS_PER_CHUNK = 2**23
MAX_ROWS_PER_CHUNK = 200
# A latent unit is active if its posterior mean varies this much over the images (Burda et al.).
ACTIVE_VARIANCE = 0.01


class Terms(NamedTuple):
    """For one draw z of each image: log p(x | z), and log q(z | x) - log p(z)."""

    reconstruction: Tensor
    kl: Tensor
    z: Tensor


class VAE(Model):
    """ELBO = E[log p(x | z) + log N(z) - log q(z | x)], where q is a Gaussian and then a flow.

    Args:
        samples: Draws for each image in the importance-sampled likelihood; 0 skips it.
        variance_range: The limits of the Gaussian's variances.
    """

    figure = "neg_elbo"

    def __init__(
        self,
        shape: Sequence[int],
        latent: int,
        networks: Networks,
        posterior: nn.Module,
        likelihood: Likelihood,
        samples: int = 100,
        variance_range: Sequence[float] = (1e-5, 7.0),
        standardise: bool = True,
    ) -> None:
        super().__init__()
        check_positive("model.samples", samples, whole=True, zero=True)
        self.shape, self.latent, self.samples = tuple(shape), latent, samples
        self.inputs = Pixels(shape[0], standardise)
        self.encoder, self.decoder = networks
        self.gaussian = nn.Linear(FEATURES, 2 * latent)
        self.posterior, self.likelihood, self.variance_range = posterior, likelihood, variance_range
        fitting = OUTPUTS_PER_CHUNK // (math.prod(shape) * likelihood.size)
        self.chunk_rows = max(1, min(MAX_ROWS_PER_CHUNK, fitting))

    def fit(self, x: Tensor, y: Tensor | None = None) -> None:
        self.inputs.fit(x)

    def terms(self, x: Tensor, noise: Tensor | None = None, trace: str | None = None) -> Terms:
        """`noise` is (images, draws, latent); the results are flat, an image's draws together."""
        features = self.encoder(self.inputs(x))
        mean, raw = self.gaussian(features).to(self.gaussian.weight.dtype).unsqueeze(1).chunk(2, 2)
        variance = F.softplus(raw).clamp(*self.variance_range)
        noise = torch.randn_like(mean) if noise is None else noise.to(mean)
        log_q = (normal_log_prob(noise) - variance.log().sum(2) / 2).flatten()
        start, draws = (mean + variance.sqrt() * noise).flatten(0, 1), noise.shape[1]
        z, log_det = self.posterior(start, features.repeat_interleave(draws, 0), trace)
        pixels = self.likelihood.log_prob(self._decode(z), x.repeat_interleave(draws, 0))
        return Terms(pixels.flatten(1).sum(1), log_q - log_det - normal_log_prob(z), z)

    def losses(self, x: Tensor, y: Tensor | None = None, beta: float = 1.0) -> Tensor:
        reconstruction, kl, _ = self.terms(x)
        return beta * kl - reconstruction

    @torch.no_grad()
    def measure(self, x: Tensor, y: Tensor | None, final: bool) -> dict[str, float]:
        estimates = self._estimates(x, max(self.samples, 1) if final else 1, final)
        log_prob, elbo, kl = (float(mean) for mean in estimates[:, :3].mean(0))
        figures = {"neg_elbo": -elbo, "kl": kl}
        if final:
            if self.samples:
                figures |= {"nll": -log_prob, "importance_samples": self.samples}
            figures["bits_per_dim"] = -log_prob / (math.prod(self.shape) * math.log(2))
            centres = estimates[:, 3:] if self.samples > 1 else self.encode(x)
            figures["active_units"] = int((centres.var(0, correction=0) > ACTIVE_VARIANCE).sum())
        return figures

    @torch.no_grad()
    def log_prob(self, x: Tensor) -> Tensor:
        """Each image's importance-sampled log-likelihood, which does not depend on its batch."""
        return self._estimates(x, max(self.samples, 1), exact=True)[:, 0]

    @torch.no_grad()
    def encode(self, x: Tensor) -> Tensor:
        """Where the posterior carries each Gaussian's mean."""

        def centres(x: Tensor) -> Tensor:
            return self.terms(x, torch.zeros(len(x), 1, self.latent), "auto").z

        return self.in_chunks(centres, self.chunk_rows, x)

    @torch.no_grad()
    def decode(self, z: Tensor) -> Tensor:
        """The expected image of each latent point, as uint8."""
        means = self.in_chunks(lambda z: self.likelihood.mean(self._decode(z)), self.chunk_rows, z)
        return means.round().to(torch.uint8)

    def sample(self, n: int) -> Tensor:
        """Draws from the prior go straight to the decoder: the posterior flow has no part."""
        return self.decode(torch.randn(n, self.latent, dtype=self.gaussian.weight.dtype))

    def _decode(self, z: Tensor) -> Tensor:
        outputs = self.decoder(z).to(self.gaussian.weight.dtype)
        return outputs.unflatten(1, (self.likelihood.size, self.shape[0]))

    def _estimates(self, x: Tensor, draws: int, exact: bool) -> Tensor:
        """For each image: the likelihood estimate, the ELBO, the KL term, then the mean of z."""

        def estimate(x: Tensor) -> Tensor:
            noise = torch.stack([self._noise_for(image, draws) for image in x])
            parts = [
                self.terms(x, part, "exact" if exact else "auto")
                for part in noise.split(self.chunk_rows, 1)
            ]
            reconstruction, kl, z = (
                torch.cat([term.unflatten(0, (len(x), -1)) for term in terms], 1).double()
                for terms in zip(*parts, strict=True)
            )
            log_weights = reconstruction - kl
            log_prob = log_weights.logsumexp(1) - math.log(draws)
            return torch.column_stack([log_prob, log_weights.mean(1), kl.mean(1), z.mean(1)])

        return self.in_chunks(estimate, self.chunk_rows // draws, x)

    def _noise_for(self, image: Tensor, draws: int) -> Tensor:
        seed = zlib.crc32(image.cpu().numpy().tobytes())
        return torch.randn(draws, self.latent, generator=torch.Generator().manual_seed(seed))
