"""The VAE, its bound and its importance-sampled likelihood."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from odeflow.errors import check_positive
from odeflow.flows.cnf import normal_log_prob
from odeflow.models.model import Model
from odeflow.models.pixels import Pixels, fit_sample
from odeflow.models.vae.likelihoods import Likelihood
from odeflow.models.vae.networks import FEATURES, Networks

# How many of the decoder's outputs are held at once.
OUTPUTS_PER_CHUNK = 2**23
MAX_ROWS_PER_CHUNK = 200
# A latent unit is active if its posterior mean varies this much over the images (Burda et al.).
ACTIVE_VARIANCE = 0.01


class Terms(NamedTuple):
    """For one draw z of each image: log p(x | z), and log q(z | x) - log p(z).

    The first two cover the detail latents as well, if there are any.
    """

    reconstruction: Tensor
    kl: Tensor
    z: Tensor
    outputs: Tensor


class VAE(Model):
    """ELBO = E[log p(x | z) + log N(z) - log q(z | x)], where q is a Gaussian and then a flow.

    Args:
        samples: Draws for each image in the importance-sampled likelihood; 0 skips it.
        variance_range: The limits of the Gaussian's variances.
        standardise: Standardise the encoder's input, and start the decoder from the mean image.
    """

    figure = "neg_elbo"
    baseline: Tensor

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
        self.encoder, self.decoder, self.detail = networks
        self.noise_size = latent + (self.detail.grid.numel() if self.detail else 0)
        self.gaussian = nn.Linear(FEATURES, 2 * latent)
        self.posterior, self.likelihood, self.variance_range = posterior, likelihood, variance_range
        self.register_buffer("baseline", torch.zeros(likelihood.size, *shape))
        fitting = OUTPUTS_PER_CHUNK // (math.prod(shape) * likelihood.size)
        self.chunk_rows = max(1, min(MAX_ROWS_PER_CHUNK, fitting))

    def fit(self, x: Tensor, y: Tensor | None = None) -> None:
        self.inputs.fit(x)
        if self.inputs.standardise:
            # Otherwise the decoder spends a latent on drawing it, which the prior then varies.
            self.baseline.copy_(self.likelihood.centred_on(fit_sample(x).mean(0)))

    def terms(self, x: Tensor, noise: Tensor | None = None, trace: str | None = None) -> Terms:
        """`noise` is (images, draws, noise_size); the results are flat, each image's together."""
        features = self.encoder(self.inputs(x))
        mean, raw = self.gaussian(features).to(self.gaussian.weight.dtype).unsqueeze(1).chunk(2, 2)
        variance = F.softplus(raw).clamp(*self.variance_range)
        if noise is None:
            noise = torch.randn(len(x), 1, self.noise_size, dtype=mean.dtype, device=mean.device)
        noise, detail_noise = noise.to(mean).tensor_split([self.latent], 2)
        log_q = (normal_log_prob(noise) - variance.log().sum(2) / 2).flatten()
        start, draws = (mean + variance.sqrt() * noise).flatten(0, 1), noise.shape[1]
        z, log_det = self.posterior(start, features.repeat_interleave(draws, 0), trace)
        x, kl = x.repeat_interleave(draws, 0), log_q - log_det - normal_log_prob(z)
        outputs, features = self._decode(z)
        if self.detail:
            error = x - self.likelihood.mean(outputs)
            shift, detail_kl = self.detail(features, error, detail_noise.flatten(0, 1))
            outputs, kl = outputs + shift.unflatten(1, outputs.shape[1:3]), kl + detail_kl
        return Terms(self.likelihood.log_prob(outputs, x).flatten(1).sum(1), kl, z, outputs)

    def losses(self, x: Tensor, y: Tensor | None = None, beta: float = 1.0) -> Tensor:
        reconstruction, kl, *_ = self.terms(x)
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
        return self.in_chunks(lambda x: self._central_terms(x).z, self.chunk_rows, x)

    @torch.no_grad()
    def reconstruct(self, x: Tensor) -> Tensor:
        """The expected image, as uint8, at the centre of each image's posterior."""
        return self._images(lambda x: self._central_terms(x).outputs, x)

    @torch.no_grad()
    def decode(self, z: Tensor) -> Tensor:
        """The expected image of each latent point, as uint8, with no detail added."""
        return self._images(lambda z: self._decode(z)[0], z)

    def sample(self, n: int) -> Tensor:
        """Draws from the prior go straight to the decoder: the posterior flow has no part."""
        return self.decode(torch.randn(n, self.latent, dtype=self.gaussian.weight.dtype))

    def _central_terms(self, x: Tensor) -> Terms:
        return self.terms(x, torch.zeros(len(x), 1, self.noise_size), "auto")

    def _images(self, outputs: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        means = self.in_chunks(lambda x: self.likelihood.mean(outputs(x)), self.chunk_rows, rows)
        return means.round().to(torch.uint8)

    def _decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The likelihood's settings, and the features that they were read from."""
        *body, head = self.decoder
        for layer in body:
            z = layer(z)
        # The likelihoods reduce over channels, which is slow while those come last in memory.
        outputs = head(z).to(self.gaussian.weight.dtype).contiguous()
        return outputs.unflatten(1, (self.likelihood.size, self.shape[0])) + self.baseline, z

    def _estimates(self, x: Tensor, draws: int, exact: bool) -> Tensor:
        """For each image: the likelihood estimate, the ELBO, the KL term, then the mean of z."""

        def estimate(x: Tensor) -> Tensor:
            noise = torch.stack([self._noise_for(image, draws) for image in x])
            parts = [
                self.terms(x, part, "exact" if exact else "auto")[:3]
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
        return torch.randn(draws, self.noise_size, generator=torch.Generator().manual_seed(seed))
