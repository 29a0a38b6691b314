"""A field whose layers each data point adjusts, for a VAE's posterior."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor

from odeflow.dynamics.affine import Affine
from odeflow.dynamics.mlp import MLPField
from odeflow.errors import check_positive


class AmortisedField(MLPField):
    """Each layer becomes block(t, x) + (x U) V + b, with U, V and b read from the row's context.

    The update U V has rank `rank`, and is applied as two thin products without being formed.
    Source: Grathwohl et al., "FFJORD", section 4.3.
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int] = (64, 64),
        block: str = "concatsquash",
        activation: str = "softplus",
        rank: int = 4,
    ) -> None:
        super().__init__(dim, hidden, block, activation)
        check_positive("model.rank", rank, whole=True)
        self.rank = rank
        sizes = pairwise([dim, *self.widths])
        self.sizes = [size for i, o in sizes for size in (i * rank, rank * o, o)]
        self.context_dim = sum(self.sizes)

    @property
    def has_cheap_trace(self) -> bool:
        return False

    def adjust(self, layers: list[Affine], context: Tensor) -> list[Affine]:
        parts, adjusted = iter(context.split(self.sizes, 1)), []
        for layer in layers:
            down, up, shift = next(parts), next(parts), next(parts)
            update = (down.unflatten(1, (-1, self.rank)), up.unflatten(1, (self.rank, -1)))
            adjusted.append(layer._replace(shift=layer.shift + shift, update=update))
        return adjusted
