"""A density over a table's rows, in the table's own units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from odeflow.dynamics.mixture import MixtureField
from odeflow.errors import InputError, check_positive
from odeflow.flows.cnf import CNF
from odeflow.flows.columns import ColumnTransform
from odeflow.flows.discrete import DiscreteFlow
from odeflow.flows.trace_free import TraceFreeFlow
from odeflow.models.features import Features
from odeflow.models.model import Model

# In standard deviations. The density hardly changes across a narrower cell, so one point does.
FINE_CELL = 0.05
TANGENTS_PER_CHUNK = 4_096
ROWS_PER_PASS = 4_096
# Validation estimates the trace once the exact one would take more tangents than this.
EXACT_VALIDATION_TANGENTS = 4_000


class FlowInput(NamedTuple):
    z: Tensor
    context: Tensor | None
    log_jacobian: Tensor


class DensityModel(Model):
    """A column transform followed by a flow.

    Args:
        transform: Covers the columns that vary.
        context: Encodes the context columns of a conditional density.
        constants: For every column, its value if it never varies, or else None.
        offsets: How many fixed points of a rounded row's cell its score averages over.
    """

    figure = "nll"
    cell_offsets: Tensor
    constants: Tensor

    def __init__(
        self,
        flow: CNF | TraceFreeFlow | DiscreteFlow,
        transform: ColumnTransform,
        context: Features | None = None,
        constants: Sequence[float | None] | None = None,
        offsets: int = 4,
    ) -> None:
        super().__init__()
        check_positive("model.offsets", offsets, whole=True)
        self.flow, self.transform, self.context = flow, transform, context
        constants = constants or [None] * transform.dim
        self.varying = [index for index, value in enumerate(constants) if value is None]
        values = torch.tensor([value or 0.0 for value in constants], dtype=torch.float64)
        self.register_buffer("constants", values, persistent=False)
        # Each column's cell is sampled once in each of its equal parts, in Sobol's even order.
        points = torch.quasirandom.SobolEngine(transform.dim, scramble=True, seed=0).draw(offsets)
        ranks = points.argsort(0).argsort(0)
        self.register_buffer("cell_offsets", (ranks + 0.5) / offsets, persistent=False)

    @property
    def mixture(self) -> MixtureField | None:
        """The field, if it is a mixture's. Scores and samples then need no solve."""
        field = self.flow.fields[0] if isinstance(self.flow, CNF) else None
        return field if isinstance(field, MixtureField) else None

    def fit(self, x: Tensor, y: Tensor | None = None) -> None:
        self.transform.fit(x[:, self.varying], y)
        if self.context is not None and y is not None:
            self.context.fit(y)

    def to_flow(self, x: Tensor, y: Tensor | None, offsets: Tensor | None = None) -> FlowInput:
        """Rows in the flow's space, each at a random point of its cell unless `offsets` says."""
        x = x[:, self.varying]
        z, log_jacobian = self.transform(x, torch.rand_like(x) if offsets is None else offsets)
        return FlowInput(z.to(self._dtype), self._encode_context(y), log_jacobian)

    def losses(self, x: Tensor, y: Tensor | None, trace: str | None = None) -> Tensor:
        z, context, log_jacobian = self.to_flow(x, y)
        return -self.flow.log_prob(z, context, trace=trace) - log_jacobian

    @torch.no_grad()
    def measure(self, x: Tensor, y: Tensor | None, final: bool) -> dict[str, float]:
        if final:
            return {"nll": -float(self.log_prob(x, y).mean())}
        is_small = len(x) * self.transform.dim <= EXACT_VALIDATION_TANGENTS
        trace = "exact" if is_small else "auto"
        losses = self.in_chunks(lambda x, y: self.losses(x, y, trace), 1024, x, y)
        return {"nll": float(losses.mean())}

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Each row's repeatable log-density. A rounded row gets the mean density of its cell."""
        return self.in_chunks(self._log_prob, ROWS_PER_PASS, x.double(), context)

    @torch.no_grad()
    def sample(self, n: int, context: Tensor | None = None) -> Tensor:
        """Rows on the columns' grids; `context` has one row for each."""
        noise = torch.randn(n, self.transform.dim, dtype=self._dtype)
        return self.in_chunks(self._decode, 2048, noise, context)

    def _log_prob(self, x: Tensor, y: Tensor | None) -> Tensor:
        """A coarse row is scored at several points of its cell. All points share full solves."""
        is_coarse = self.transform.cell_width(x[:, self.varying]) > FINE_CELL
        fine, coarse = (~is_coarse).nonzero()[:, 0], is_coarse.nonzero()[:, 0]
        count, dim = self.cell_offsets.shape
        rows = torch.cat([fine, coarse.repeat(count)])
        spread = self.cell_offsets.repeat_interleave(len(coarse), 0)
        offsets = torch.cat([spread.new_full((len(fine), dim), 0.5), spread])
        points = (x[rows], y if y is None else y[rows], offsets)
        scores = self.in_chunks(self._log_prob_at, max(64, TANGENTS_PER_CHUNK // dim), *points)
        result = x.new_empty(len(x))
        result[fine] = scores[: len(fine)]
        result[coarse] = scores[len(fine) :].view(count, len(coarse)).logsumexp(0) - math.log(count)
        return result

    def _log_prob_at(self, x: Tensor, y: Tensor | None, offsets: Tensor) -> Tensor:
        z, context, log_jacobian = self.to_flow(x, y, offsets)
        if self.mixture is not None:
            return self.mixture.log_prob(z) + log_jacobian
        return self.flow.log_prob(z, context) + log_jacobian

    def _decode(self, noise: Tensor, y: Tensor | None) -> Tensor:
        context, mixture = self._encode_context(y), self.mixture
        z = self.flow.decode(noise, context) if mixture is None else mixture.draw(noise)
        rows = self.constants.repeat(len(noise), 1)
        rows[:, self.varying] = self.transform.inverse(z)
        return rows

    def _encode_context(self, y: Tensor | None) -> Tensor | None:
        if (y is None) != (self.context is None):
            raise InputError(f"this density {'needs a' if y is None else 'takes no'} context")
        return None if self.context is None else self.context(y).to(self._dtype)

    @property
    def _dtype(self) -> torch.dtype:
        return next(self.flow.parameters()).dtype
