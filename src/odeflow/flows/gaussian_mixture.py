"""Fit a mixture of Gaussians to whitened rows by expectation maximisation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from odeflow.dynamics.kernel import linear
from odeflow.dynamics.mixture import MixtureField, shares

ITERATIONS = 100
# The last iterations average their statistics, and with them the noise of dequantisation.
AVERAGED_ITERATIONS = 12
FIRST_VARIANCE = 0.5
# Each component is given so many imagined rows of this variance, so that none can collapse.
PRIOR_ROWS, PRIOR_VARIANCE = 2.0, 3e-3
# The standard normal keeps this weight, so that a row far from every cluster has a sensible score.
BACKGROUND_WEIGHT = 2e-3
ROWS_PER_CHUNK = 1_024


class GaussianMixture(NamedTuple):
    """In float64: (components,), (components, dim) and (components, dim, dim)."""

    weights: Tensor
    means: Tensor
    covariances: Tensor

    def coefficients(self) -> Tensor:
        """Each component's weighted log-density, as a polynomial in `_monomials`."""
        precisions = torch.linalg.inv(self.covariances)
        slopes = torch.einsum("kij,kj->ki", precisions, self.means)
        log_norms = (math.tau * self.covariances).logdet() + (slopes * self.means).sum(1)
        constants = self.weights.log() - log_norms / 2
        return torch.column_stack([-precisions.flatten(1) / 2, slopes, constants])


def fit_mixture(draws: Sequence[Tensor], components: int) -> MixtureField:
    """Fit to `draws`, which are the same rows under several dequantisations.

    Iterations take them in turn. scikit-learn takes just one, and then fits its noise.
    """
    rows, dim = draws[0].shape
    means = draws[0][torch.randperm(rows)[: components - 1]].double()
    covariances = FIRST_VARIANCE * torch.eye(dim).to(means).expand(len(means), -1, -1)
    mixture = _with_background(means.new_ones(len(means)), means, covariances)
    moments = means.new_zeros(())
    for index in range(ITERATIONS):
        found = _moments(mixture, draws[index % len(draws)])
        moments = moments + (found - moments) / max(1, index + 1 - ITERATIONS + AVERAGED_ITERATIONS)
        mixture = _most_likely(moments[1:], dim)
    return MixtureField.of(*mixture)


def _monomials(z: Tensor) -> Tensor:
    return torch.column_stack([(z[:, :, None] * z[:, None]).flatten(1), z, z.new_ones(len(z))])


def _moments(mixture: GaussianMixture, z: Tensor) -> Tensor:
    """For each component, the sum of the rows' monomials, weighted by its shares of them."""
    coefficients = mixture.coefficients().float()
    total = mixture.means.new_zeros(coefficients.shape)
    for chunk in map(_monomials, z.float().split(ROWS_PER_CHUNK)):
        total += linear(chunk.T, shares(linear(chunk, coefficients)).T).T
    return total


def _most_likely(moments: Tensor, dim: int) -> GaussianMixture:
    squares, sums, counts = moments.split([dim * dim, dim, 1], 1)
    means = sums / counts.clamp(min=1e-6)
    scatters = squares.view(-1, dim, dim) - sums[:, :, None] * means[:, None]
    # Rounding in the sums can leave a flat cluster's scatter just short of positive.
    sizes, axes = torch.linalg.eigh(scatters)
    variances = (sizes.clamp(min=0) + PRIOR_ROWS * PRIOR_VARIANCE) / (counts + PRIOR_ROWS)
    return _with_background(counts[:, 0] + 1, means, axes * variances[:, None] @ axes.mT)


def _with_background(counts: Tensor, means: Tensor, covariances: Tensor) -> GaussianMixture:
    weights = (1 - BACKGROUND_WEIGHT) * counts / counts.sum()
    return GaussianMixture(
        torch.cat([weights.new_tensor([BACKGROUND_WEIGHT]), weights]),
        torch.cat([torch.zeros_like(means[:1]), means]),
        torch.cat([torch.eye(means.shape[1]).to(means)[None], covariances]),
    )
