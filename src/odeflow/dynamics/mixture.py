"""The field whose flow carries a mixture of Gaussians exactly to the standard normal."""

import math

import torch
from torch import Tensor, nn

from odeflow.dynamics.field import ClosedFormField, Linearisation, as_time
from odeflow.dynamics.kernel import linear

# Smaller shares would be subnormal numbers, on which a CPU is many times slower.
MIN_LOG_SHARE = -40.0


def shares(logits: Tensor) -> Tensor:
    """The softmax over the last axis."""
    return (logits - logits.amax(-1, keepdim=True)).clamp(min=MIN_LOG_SHARE).softmax(-1)


class MixtureField(ClosedFormField):
    """The velocity that flow matching would learn from endless rows of the mixture.

    On the path cos(pi t / 2) x + sin(pi t / 2) noise each component stays Gaussian, and moves along
    its own axes. The velocity is the mean of theirs, weighted by their shares of the point.

    Attributes:
        axes: (dim, dim, components). `axes[:, i, k]` is component k's principal axis i.
        centres: (dim, components), along each component's own axes, as are `log_variances`.
    """

    axes: Tensor

    def __init__(self, dim: int, components: int) -> None:
        super().__init__()
        self.dim, self.context_dim, self.components = dim, 0, components
        self.logits = nn.Parameter(torch.zeros(components))
        self.centres = nn.Parameter(torch.zeros(dim, components))
        self.log_variances = nn.Parameter(torch.zeros(dim, components))
        self.register_buffer("axes", torch.eye(dim).unsqueeze(2).repeat(1, 1, components))

    @classmethod
    @torch.no_grad()
    def of(cls, weights: Tensor, means: Tensor, covariances: Tensor) -> "MixtureField":
        field = cls(means.shape[1], len(means))
        variances, axes = torch.linalg.eigh(covariances)
        field.logits.copy_(weights.log())
        field.centres.copy_(torch.einsum("kd,kdi->ik", means, axes))
        field.log_variances.copy_(variances.log().T)
        field.axes.copy_(axes.permute(1, 2, 0))
        return field

    @property
    def has_cheap_trace(self) -> bool:
        return True

    def linearise(self, t: Tensor, x: Tensor, context: Tensor | None = None) -> Linearisation:
        self.check_context(context)
        angle = as_time(t, x).unsqueeze(-1) * (math.pi / 2)
        cos, sin, variances = angle.cos(), angle.sin(), self.log_variances.exp()
        spreads = cos**2 * variances + sin**2
        rates = (math.pi / 2) * sin * cos * (1 - variances) / spreads
        # These three are (rows, dim, components). A pull is the negative of a component's score.
        offsets = self._along_axes(x) - cos * self.centres
        pulls = offsets / spreads
        moves = torch.addcmul((-math.pi / 2) * sin * self.centres, rates, offsets)
        share = shares(self.logits - ((offsets * pulls).sum(1) + spreads.log().sum(-2)) / 2)
        velocity = self._mean(share, moves)

        def times(vectors: Tensor) -> Tensor:
            along = self._along_axes(vectors)
            pulled = (pulls * along).sum(1)
            change = (share * pulled).sum(1, keepdim=True) - pulled
            return self._mean(share, torch.addcmul(rates * along, change.unsqueeze(1), moves))

        def trace() -> Tensor:
            own = (share * (rates.sum(-2) - (moves * pulls).sum(1))).sum(1)
            return own + (velocity * self._mean(share, pulls)).sum(1)

        return Linearisation(velocity, times, trace)

    def log_prob(self, x: Tensor) -> Tensor:
        """The mixture's log-density, which solving the flow would give."""
        squares = (self._along_axes(x) - self.centres).square() / self.log_variances.exp()
        log_norms = self.log_variances.sum(0) + self.dim * math.log(math.tau)
        return (self.logits.log_softmax(0) - (squares.sum(1) + log_norms) / 2).logsumexp(1)

    def draw(self, noise: Tensor) -> Tensor:
        """A sample of the mixture for each row of standard normal noise."""
        chosen = torch.distributions.Categorical(logits=self.logits).sample(noise.shape[:1])
        along = self.centres.T[chosen] + noise * (self.log_variances.T[chosen] / 2).exp()
        return torch.einsum("dik,ki->kd", self.axes[:, :, chosen], along)

    def _along_axes(self, x: Tensor) -> Tensor:
        return linear(x, self.axes.flatten(1).T).unflatten(1, self.centres.shape)

    def _mean(self, share: Tensor, vectors: Tensor) -> Tensor:
        """The weighted mean of vectors that are given along each component's own axes."""
        return linear((vectors * share.unsqueeze(1)).flatten(1), self.axes.flatten(1))
