"""The claims of the slides, and of Dupont et al."""

import pytest
import torch
import torch.nn.functional as F

from odeflow import ConvField, MLPField, ODEBlock, Solver, record_solves
from odeflow.data.toys import ToySource
from odeflow.models.blocks import ResidualBlock
from odeflow.models.classifier import Classifier
from odeflow.models.features import Features


def fit(module, loss, steps, lr):
    optimiser = torch.optim.Adam(module.parameters(), lr)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    module.eval()
    return loss().item()


@pytest.mark.parametrize("extra", [0, 1])
def test_only_an_augmented_flow_can_swap_minus_one_and_one(extra):
    block = ODEBlock(MLPField(1 + extra, (16,), "concat"), Solver(rtol=1e-4, atol=1e-4))
    x = torch.tensor([[-1.0], [1.0]])
    error = fit(block, lambda: F.mse_loss(block(F.pad(x, (0, extra)))[:, :1], -x), 60, 0.05)
    # Paths on a line cannot cross, so the best that they can do is to meet at zero.
    assert error < 0.1 if extra else error >= 0.999


def test_linear_dynamics_give_an_affine_map(float64):
    block, (a, b) = ODEBlock(MLPField(3, (), "concatsquash"), Solver("rk4")), torch.randn(2, 5, 3)
    torch.testing.assert_close(block(0.3 * a + 0.7 * b), 0.3 * block(a) + 0.7 * block(b))


def test_on_spheres_augmentation_lowers_both_loss_and_nfe():
    x, y = ToySource("spheres", train_size=200).load().train

    def result(augment):
        torch.manual_seed(0)
        solver = Solver(rtol=1e-3, atol=1e-3)
        model = Classifier.for_vectors(
            Features([0, 0]),
            2,
            lambda dim: ODEBlock(MLPField(dim, (32, 32), "concat", "relu"), solver),
            augment,
        )
        with record_solves() as solves:
            # Dupont's loss: regression onto -1 and 1.
            loss = fit(model, lambda: F.smooth_l1_loss(model(x)[:, 0], 2.0 * y - 1), 100, 5e-3)
        return loss, sum(solve.nfe for solve in solves[-20:])

    plain, augmented = result(0), result(5)
    assert augmented[0] < plain[0]
    assert augmented[1] < plain[1]


@pytest.mark.parametrize("block", [ODEBlock, ResidualBlock])
def test_duponts_mnist_model_has_its_published_size_with_time_channels(block):
    model = Classifier.for_images(
        (1, 28, 28), 10, lambda dim: block(ConvField(dim, (64, 64), (1, 3, 1))), 5
    )
    assert sum(weight.numel() for weight in model.parameters()) == 85_462


def test_features_ignore_units_and_fill_in_what_is_missing():
    features, rows = (
        Features([0, 3]),
        torch.tensor([[1e9 + n, n % 3] for n in range(101)], dtype=torch.float64),
    )
    features.fit(rows)
    encoded = features(torch.tensor([[1e9 + 50, 2], [torch.nan, torch.nan]], dtype=torch.float64))
    assert encoded.tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]
    assert features(rows)[:, 0].std() == pytest.approx(0.82, abs=0.05)
