"""The trace-free flow of the thesis's future work."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from odeflow.flows.cnf import CNF, normal_log_prob


class TraceFreeFlow(nn.Module):
    """CNFs of divergence-free fields, between learned scalings. No trace is ever computed.

    The CNFs keep volume, so the scalings carry the whole log-determinant. Like NICE, this can only
    rearrange a Gaussian's density values; it cannot, say, be flat or have heavy tails.
    """

    def __init__(self, flows: Sequence[CNF], dim: int) -> None:
        super().__init__()
        self.flows = nn.ModuleList(flows)
        self.log_scales = nn.Parameter(torch.zeros(len(flows) + 1, dim))

    def log_prob(
        self, x: Tensor, context: Tensor | None = None, *, trace: str | None = None
    ) -> Tensor:
        scales = self.log_scales.exp()
        for flow, scale in zip(self._cnfs, scales, strict=False):
            x = flow.encode(x * scale, context)
        return normal_log_prob(x * scales[-1]) + self.log_scales.sum()

    def decode(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        scales = self.log_scales.exp().flip(0)
        for flow, scale in zip(reversed(self._cnfs), scales, strict=False):
            z = flow.decode(z / scale, context)
        return z / scales[-1]

    @property
    def _cnfs(self) -> list[CNF]:
        return [flow for flow in self.flows if isinstance(flow, CNF)]
