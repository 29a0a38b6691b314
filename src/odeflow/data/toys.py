"""Small generated problems: FFJORD's two-dimensional densities and Dupont's classes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from odeflow.data.splits import Rows, Splits
from odeflow.data.tables.schema import Column, Schema
from odeflow.errors import InputError, check_choice, check_positive

_SIDE = 1 / math.sqrt(2)
_AXES = [(1, 0), (-1, 0), (0, 1), (0, -1)]
_DIAGONALS = [(x * _SIDE, y * _SIDE) for x in (1, -1) for y in (1, -1)]
# FFJORD divides by 1.414, not by the root of 2, and the published likelihoods depend on it.
CENTRES = 4 * np.array([*_AXES, *_DIAGONALS]) / 1.414
SPREAD = 0.5 / 1.414
THESIS_TEST_SEED = 42_000


def _on_circle(angle: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _eight_gaussians(rng: Generator, n: int) -> np.ndarray:
    return CENTRES[rng.integers(8, size=n)] + rng.normal(0, SPREAD, (n, 2))


def _swissroll(rng: Generator, n: int) -> np.ndarray:
    turn = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n)
    return (turn[:, None] * _on_circle(turn) + rng.normal(size=(n, 2))) / 5


def _noisy_rings(rng: Generator, n: int, radii: list[float], noise: float) -> np.ndarray:
    points = rng.choice(radii, (n, 1)) * _on_circle(rng.uniform(0, math.tau, n))
    return points + rng.normal(0, noise, (n, 2))


def _moons(rng: Generator, n: int) -> np.ndarray:
    arc = _on_circle(rng.uniform(0, np.pi, n))
    points = np.where(rng.random((n, 1)) < 0.5, arc, [1, 0.5] - arc)
    return 2 * (points + rng.normal(0, 0.1, (n, 2))) + [-1, -0.2]


def _pinwheel(rng: Generator, n: int) -> np.ndarray:
    along, across = rng.normal(1, 0.3, n), rng.normal(0, 0.1, n)
    cos, sin = _on_circle(math.tau * rng.integers(5, size=n) / 5 + 0.25 * np.exp(along)).T
    return 2 * np.column_stack([along * cos + across * sin, across * cos - along * sin])


def _two_spirals(rng: Generator, n: int) -> np.ndarray:
    turn = 3 * np.pi * np.sqrt(rng.random(n))
    arm = turn[:, None] * _on_circle(turn) * [-1, 1] + 0.5 * rng.random((n, 2))
    return rng.choice([-1, 1], (n, 1)) * arm / 3 + rng.normal(0, 0.1, (n, 2))


def _checkerboard(rng: Generator, n: int) -> np.ndarray:
    x = rng.uniform(-2, 2, n)
    return 2 * np.column_stack([x, rng.random(n) - 2 * rng.integers(2, size=n) + np.floor(x) % 2])


def _curve(rng: Generator, n: int, height: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    x = rng.uniform(-2.5, 2.5, n)
    return np.column_stack([x, height(x)])


DENSITIES: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "8gaussians": _eight_gaussians,
    "swissroll": _swissroll,
    "circles": lambda rng, n: _noisy_rings(rng, n, [3, 1.5], 0.24),
    "rings": lambda rng, n: _noisy_rings(rng, n, [3, 2.25, 1.5, 0.75], 0.08),
    "moons": _moons,
    "pinwheel": _pinwheel,
    "2spirals": _two_spirals,
    "checkerboard": _checkerboard,
    "line": lambda rng, n: _curve(rng, n, lambda x: x),
    "cos": lambda rng, n: _curve(rng, n, lambda x: 2.5 * np.sin(x)),
}


def eight_gaussians_log_prob(x: Tensor) -> Tensor:
    """The true density of `8gaussians`."""
    distances = (x.double().unsqueeze(1) - torch.from_numpy(CENTRES)).square().sum(2)
    return (-distances / (2 * SPREAD**2)).logsumexp(1) - math.log(8 * math.tau * SPREAD**2)


def thesis_test_set(n: int = 1_000) -> np.ndarray:
    """The thesis's 8gaussians test points: its generator drew them one at a time."""
    rng = np.random.RandomState(THESIS_TEST_SEED)
    return np.array([SPREAD * rng.randn(2) + CENTRES[rng.randint(8)] for _ in range(n)])


def _spheres(rng: Generator, n: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    is_outer = rng.random(n) < 0.75
    direction = rng.normal(size=(n, dim))
    radius = is_outer + 0.5 * rng.random(n) ** (1 / dim)
    return direction * (radius / np.linalg.norm(direction, axis=1))[:, None], is_outer


def _crossing(rng: Generator, n: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Points near -1 labelled 1, and points near 1 labelled -1."""
    is_left = rng.random(n) < 0.5
    return np.where(is_left, -1.0, 1.0)[:, None] + rng.normal(0, 0.1, (n, dim)), is_left


CLASSES = {"spheres": _spheres, "crossing": _crossing}


@dataclass(frozen=True)
class ToySource:
    """Generated points. `seed` changes the training points only, so runs share their test set.

    Attributes:
        dim: The dimension of `spheres` and `crossing`.
        thesis_test: Test on the thesis's own points (`8gaussians` only).
    """

    name: str = "8gaussians"
    train_size: int = 1_000_000
    val_size: int = 5_000
    test_size: int = 10_000
    dim: int = 2
    thesis_test: bool = False
    seed: int = 0

    def load(self) -> Splits:
        check_choice("data", self.name, [*DENSITIES, *CLASSES])
        for key in ("train_size", "val_size", "test_size", "dim"):
            check_positive(f"data.{key}", getattr(self, key), whole=True)
        train = self._draw([0, self.seed], self.train_size)
        val, test = self._draw([1, 0], self.val_size), self._draw([2, 0], self.test_size)
        if self.thesis_test:
            if self.name != "8gaussians":
                raise InputError("data.thesis_test applies to data=8gaussians only")
            test = Rows(torch.from_numpy(thesis_test_set(self.test_size)))
        dim = train.x.shape[1]
        target = Column("label", dim, ["-1", "1"]) if self.name in CLASSES else None
        columns = [Column(f"x{index + 1}", index) for index in range(dim)]
        return Splits(train, val, test, {"table": Schema(columns, (), target, dim).to_dict()})

    def _draw(self, seed: list[int], n: int) -> Rows:
        rng = np.random.default_rng(seed)
        if self.name in DENSITIES:
            return Rows(torch.from_numpy(DENSITIES[self.name](rng, n)))
        x, labels = CLASSES[self.name](rng, n, self.dim)
        return Rows(torch.from_numpy(x), torch.from_numpy(labels).long())
