"""A flow as a `torch.distributions.Distribution`."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

LogProb = Callable[[Tensor, Tensor | None], Tensor]
Sample = Callable[[int, Tensor | None], Tensor]


class FlowDistribution(Distribution):
    """p(x | context), whose batch shape is the context's without its last axis.

    Args:
        log_prob: Takes (rows, dim) points and their contexts.
        sample: Takes a count and that many contexts.
        has_rsample: Whether gradients pass through `sample`.
    """

    support = constraints.real_vector

    def __init__(
        self,
        log_prob: LogProb,
        sample: Sample,
        dim: int,
        context: Tensor | None = None,
        has_rsample: bool = False,
    ) -> None:
        self._log_prob, self._sample, self.context = log_prob, sample, context
        self.has_rsample = has_rsample
        batch_shape = torch.Size() if context is None else context.shape[:-1]
        super().__init__(batch_shape, torch.Size([dim]), validate_args=False)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {}

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(value.shape[:-1], self.batch_shape)
        rows = value.expand(*shape, -1).reshape(-1, value.shape[-1])
        return self._log_prob(rows, self._contexts(shape)).reshape(shape)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        if not self.has_rsample:
            raise NotImplementedError("samples are rounded to the columns' grids: use sample()")
        return self._draw(sample_shape)

    def _draw(self, sample_shape: Sequence[int]) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        rows = self._sample(math.prod(shape), self._contexts(shape))
        return rows.reshape(*shape, *self.event_shape)

    def _contexts(self, shape: Sequence[int]) -> Tensor | None:
        if self.context is None:
            return None
        return self.context.expand(*shape, -1).reshape(-1, self.context.shape[-1])
