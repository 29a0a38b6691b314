import numpy as np
import pytest
import torch
from scipy.stats import kstest
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from odeflow import CNF, Solver
from odeflow.dynamics.mixture import MixtureField
from odeflow.flows.gaussian_mixture import fit_mixture

pytestmark = pytest.mark.usefixtures("float64")


@pytest.fixture
def truth():
    factors = 0.3 * torch.randn(4, 3, 3)
    components = MultivariateNormal(torch.randn(4, 3), factors @ factors.mT + 0.01 * torch.eye(3))
    return MixtureSameFamily(Categorical(torch.tensor([0.1, 0.2, 0.3, 0.4])), components)


def field_of(mixture):
    parts = mixture.component_distribution
    return MixtureField.of(mixture.mixture_distribution.probs, parts.mean, parts.covariance_matrix)


@torch.no_grad()
def test_the_flow_and_the_closed_form_both_give_the_mixtures_density(truth):
    field, x = field_of(truth), torch.cat([truth.sample((20,)), 3 * torch.randn(5, 3)])
    torch.testing.assert_close(field.log_prob(x), truth.log_prob(x))
    solved = CNF(field, Solver("adams", 1e-9, 1e-9)).log_prob(x)
    torch.testing.assert_close(solved, truth.log_prob(x), atol=1e-5, rtol=1e-6)


@torch.no_grad()
def test_drawn_and_decoded_noise_both_follow_the_mixture(truth):
    field, noise = field_of(truth), torch.randn(3_000, 3)
    expected = truth.sample((20_000,))
    for samples in (field.draw(noise), CNF(field).decode(noise)):
        for summary in (truth.log_prob, lambda x: x.sum(1)):
            assert kstest(summary(samples), summary(expected)).pvalue > 1e-3


@torch.no_grad()
def test_fitting_recovers_a_mixture(truth):
    field, x = fit_mixture([truth.sample((5_000,))], 12), truth.sample((5_000,))
    assert 0 < (truth.log_prob(x) - field.log_prob(x)).mean() < 0.04


@torch.no_grad()
def test_repeated_rows_give_no_infinite_spike_and_a_far_row_no_absurd_score():
    rows = torch.randn(10, 2).repeat(100, 1)
    field, far = fit_mixture([rows], 32), torch.tensor([[8.0, -8.0]])
    assert field.log_prob(rows).max() < 12
    assert field.log_prob(far) > -64 - np.log(2 * np.pi) - 7
