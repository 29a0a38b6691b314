"""Fields whose weights follow an ODE of their own, solved together with the activations.

Source: Luong and Nguyen, "Neural Ordinary Differential Equations and Its Extensions".
"""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from odeflow.errors import InputError, check_choice, check_positive

KERNELS = ("dirac", "exponential")


class ReactionDiffusion(nn.Module):
    """dw/dt = tanh(tau Laplacian(w) + v . grad(w) + rho w) over a kernel's two spatial axes.

    Each pair of channels has its own tau, v and rho, which start at zero. Edges are periodic.
    """

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(torch.zeros(4, *shape[:2], 1, 1))

    def forward(self, t: Tensor, w: Tensor) -> Tensor:
        up, down, left, right = (w.roll(shift, axis) for axis in (2, 3) for shift in (1, -1))
        terms = [up + down + left + right - 4 * w, (down - up) / 2, (right - left) / 2, w]
        return (self.coefficients * torch.stack(terms)).sum(0).tanh()


class LowRankLaw(nn.Module):
    """dW/dt = tanh((rho + t sigma) * W + U V W) for a dense layer; it starts at zero."""

    def __init__(self, shape: torch.Size, rank: int = 4) -> None:
        super().__init__()
        self.rates = nn.Parameter(torch.zeros(2, shape[0], 1))
        self.spread = nn.Parameter(torch.zeros(shape[0], rank))
        self.gather = nn.Parameter(torch.randn(rank, shape[0]) / shape[0] ** 0.5)

    def forward(self, t: Tensor, w: Tensor) -> Tensor:
        rows = w.flatten(1)
        growth = (self.rates[0] + t * self.rates[1]) * rows
        return torch.addmm(growth, self.spread, self.gather @ rows).tanh().view(w.shape)


class EvolvingField(nn.Module):
    """dz/dt = f(z, theta(t), t) and dw/dt = g(w, t), where w(0) is the weights of `field`.

    In version 1, theta is w. In version 2, theta(t) is the integral of K(t - s) w(s) over s, and
    the loss gains R = `penalty` times the squared norm of w(0) and of the law's parameters. The
    Dirac kernel makes theta equal w again. The exponential kernel, K(s) = rate exp(-rate s), makes
    d theta/dt = rate (w - theta) from theta(0) = 0, so theta joins the state.

    Its state is (z, w) or (z, w, theta), with all weights in one row.
    """

    def __init__(
        self,
        field: nn.Module,
        version: int = 1,
        kernel: str = "dirac",
        rate: float = 10.0,
        penalty: float = 0.0,
    ) -> None:
        super().__init__()
        check_choice("dynamics.version", str(version), "12")
        check_positive("dynamics.rate", rate)
        check_positive("dynamics.penalty", penalty, zero=True)
        if version == 1 and (kernel != "dirac" or penalty):
            raise InputError("a time kernel and a penalty belong to dynamics.version=2")
        self.field, self.rate, self.penalty_weight = field, rate, penalty
        self.kernel = check_choice("dynamics.kernel", kernel, KERNELS)
        self.shapes = {
            name: weight.shape
            for name, weight in field.named_parameters()
            if name.rpartition(".")[2] == "weight" and weight.ndim > 1
        }
        if not self.shapes:
            raise InputError("the field has no `weight` matrices or kernels to evolve")
        self.laws = nn.ModuleList(
            ReactionDiffusion(shape) if shape[2:].numel() > 1 else LowRankLaw(shape)
            for shape in self.shapes.values()
        )

    def initial_weights(self) -> tuple[Tensor, ...]:
        w = torch.cat([self.field.get_parameter(name).flatten() for name in self.shapes])[None]
        return (w,) if self.kernel == "dirac" else (w, torch.zeros_like(w))

    def penalty(self) -> Tensor:
        parts = [self.initial_weights()[0], *self.laws.parameters()]
        return self.penalty_weight * torch.stack([part.square().sum() for part in parts]).sum()

    def forward(self, t: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        z, w, theta = state[0], state[1], state[-1]
        velocity = functional_call(self.field, self._unpack(theta), (t, z))
        changes = (
            law(t, part) for law, part in zip(self.laws, self._unpack(w).values(), strict=True)
        )
        evolution = torch.cat([change.flatten() for change in changes])[None]
        if self.kernel == "dirac":
            return velocity, evolution
        return velocity, evolution, self.rate * (w - theta)

    def _unpack(self, row: Tensor) -> dict[str, Tensor]:
        parts = row[0].split([shape.numel() for shape in self.shapes.values()])
        return {
            name: part.view(self.shapes[name])
            for name, part in zip(self.shapes, parts, strict=True)
        }
