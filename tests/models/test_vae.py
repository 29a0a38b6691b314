import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from odeflow import CNF, Solver
from odeflow.dynamics.amortised import AmortisedField
from odeflow.models.vae import VAE, posteriors
from odeflow.models.vae.likelihoods import Likelihood, make_likelihood
from odeflow.models.vae.networks import FEATURES, Networks, gated_networks, light_networks
from odeflow.ode.solver import GRADIENTS

POSTERIORS = {
    "gaussian": lambda solver: posteriors.Gaussian(),
    "planar": lambda solver: posteriors.Planar(2, FEATURES, 3),
    "iaf": lambda solver: posteriors.InverseAutoregressive(2, FEATURES, 2),
    "cnf": lambda solver: posteriors.Continuous(
        [CNF(AmortisedField(2, (6,), rank=2), solver, 0.5, "exact") for _ in range(2)], FEATURES
    ),
}


class UnitGaussian(Likelihood):
    size = 1

    def log_prob(self, outputs, pixels):
        return Normal(outputs[:, 0], 1.0).log_prob(pixels.double())

    def mean(self, outputs):
        return outputs[:, 0]


def linear_model(posterior, samples=100, solver=None):
    """z ~ N(0, I) and x ~ N(W z + b, I), for images of 1 x 3 pixels."""
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(3, FEATURES))
    decoder = nn.Sequential(nn.Linear(2, 3), nn.Unflatten(1, (1, 1, 3)))
    model = VAE(
        (1, 1, 3),
        2,
        Networks(encoder, decoder),
        POSTERIORS[posterior](solver),
        UnitGaussian(),
        samples,
    )
    model.gaussian.bias.data[2:] = 1.2
    return model, torch.randint(3, (4, 1, 1, 3), dtype=torch.uint8)


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_importance_sampling_finds_the_known_marginal(float64, posterior):
    model, x = linear_model(posterior, samples=2000)
    weight, bias = model.decoder[0].weight, model.decoder[0].bias
    truth = MultivariateNormal(bias, weight @ weight.T + torch.eye(3)).log_prob(x.flatten(1))
    figures = model.eval().measure(x, None, final=True)
    assert figures["nll"] == pytest.approx(-truth.mean().item(), abs=0.05)
    assert figures["neg_elbo"] > figures["nll"]


def test_the_elbo_has_its_closed_form(float64):
    model, x = linear_model("gaussian", samples=20_000)
    mean, raw = model.gaussian(model.encoder(model.inputs(x))).chunk(2, 1)
    q, layer = Normal(mean, nn.functional.softplus(raw).sqrt()), model.decoder[0]
    expected = (
        Normal(layer(mean), 1.0).log_prob(x.flatten(1)) - q.variance @ layer.weight.square().T / 2
    )
    kl = kl_divergence(q, Normal(0.0, 1.0)).sum(1).mean()
    figures = model.eval().measure(x, None, final=True)
    assert figures["kl"] == pytest.approx(kl.item(), abs=0.02)
    assert figures["neg_elbo"] == pytest.approx((kl - expected.sum(1).mean()).item(), abs=0.03)


def test_an_images_score_does_not_depend_on_its_batch(float64):
    model, x = linear_model("cnf", samples=10)
    torch.testing.assert_close(
        model.eval().log_prob(x)[2:3], model.log_prob(x[2:3]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("gradient", GRADIENTS)
def test_the_gradient_reaches_the_encoder_through_the_flow(float64, gradient):
    model, x = linear_model("cnf", solver=Solver(rtol=1e-9, atol=1e-9, gradient=gradient))
    noise, bias = torch.randn(4, 1, 2), model.encoder[1].bias
    start, direction = bias.detach().clone(), torch.randn(FEATURES)

    def loss(shift):
        bias.data = start + shift * direction
        reconstruction, kl, *_ = model.terms(x, noise)
        return (kl - reconstruction).sum()

    slope = torch.autograd.grad(loss(0), bias)[0] @ direction
    assert slope.item() == pytest.approx((loss(1e-5) - loss(-1e-5)).item() / 2e-5, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "levels"),
    [("categorical", range(256)), ("logistic", range(256)), ("bernoulli", [0, 255])],
)
def test_a_pixels_probabilities_sum_to_one(name, levels):
    likelihood = make_likelihood(name, 3)
    outputs = 2 * torch.randn(1, likelihood.size, 1, 4, 4).expand(len(levels), -1, -1, -1, -1)
    pixels = torch.tensor(levels, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 1, 4, 4)
    torch.testing.assert_close(
        likelihood.log_prob(outputs, pixels).exp().sum(0), torch.ones(1, 4, 4)
    )


def test_the_thesis_networks_have_the_reference_sizes():
    def size(*modules):
        return sum(weight.numel() for module in modules for weight in module.parameters())

    model = VAE(
        (1, 28, 20),
        64,
        gated_networks((1, 28, 20), 64, 256),
        nn.Identity(),
        make_likelihood("categorical"),
    )
    assert (size(model.encoder, model.gaussian), size(model.decoder)) == (1_745_600, 1_018_880)
    assert AmortisedField(64, (512, 512), rank=20).context_dim == 44_608


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 33), (2, 28, 20)])
def test_the_light_networks_fit_any_image(shape):
    encoder, decoder, detail = light_networks(shape, 3, 5, width=2, detail=2)
    inputs = decoder[:-1](torch.zeros(2, 3)), torch.zeros(2, *shape)
    shift, kl = detail(*inputs, torch.zeros(2, detail.grid.numel()))
    assert (shift.shape, kl.shape) == ((2, 5, *shape[1:]), (2,))
    assert encoder(torch.zeros(2, *shape)).shape == (2, FEATURES)
    assert decoder(torch.zeros(2, 3)).shape == (2, 5, *shape[1:])


def test_with_detail_latents_the_probabilities_of_all_images_sum_to_one(float64):
    likelihood, shape = make_likelihood("logistic"), (1, 1, 1)
    networks = light_networks(shape, 1, likelihood.size, width=2, detail=1)
    model = VAE(shape, 1, networks, posteriors.Gaussian(), likelihood, samples=400).eval()
    with torch.no_grad():
        # Posteriors about as wide as the priors keep the importance weights tame.
        model.gaussian.bias[1] = model.detail.infer.bias[1] = 3.0
        model.detail.read.weight *= 0.3
        model.detail.spread.weight *= 10
        model.detail.write.weight *= 80
    images = torch.arange(256, dtype=torch.uint8).view(-1, *shape)
    with_detail = model.log_prob(images).exp()
    assert with_detail.sum().item() == pytest.approx(1, abs=0.02)
    model.detail, model.noise_size = None, 1
    assert (with_detail - model.log_prob(images).exp()).abs().sum() > 0.1
