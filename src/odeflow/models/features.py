"""Turn a table's inputs or contexts into well-scaled features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_FIT_ROWS = 100_000
# Features are linear within about this many spreads of the median, and logarithmic beyond.
LINEAR_RANGE = 3.0


class Features(nn.Module):
    """Scales numbers robustly and one-hot encodes categories. A missing value gives zeros.

    Args:
        cardinalities: For each column, its number of categories, or 0 if it holds numbers.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, cardinalities: Sequence[int]) -> None:
        super().__init__()
        self.numeric = [index for index, count in enumerate(cardinalities) if not count]
        self.categorical = {index: count for index, count in enumerate(cardinalities) if count}
        self.dim = len(self.numeric) + sum(cardinalities)
        self.register_buffer("centre", torch.zeros(len(self.numeric), dtype=torch.float64))
        self.register_buffer("scale", torch.ones(len(self.numeric), dtype=torch.float64))

    def fit(self, rows: Tensor) -> None:
        numbers = rows[:: 1 + len(rows) // MAX_FIT_ROWS, self.numeric].double()
        if not self.numeric:
            return
        low, centre, high = numbers.nanquantile(numbers.new_tensor([0.16, 0.5, 0.84]), dim=0)
        spread = torch.where(high > low, (high - low) / 2, (numbers - centre).abs().nanmean(0))
        self.centre.copy_(centre.nan_to_num())
        self.scale.copy_(torch.where(spread > 0, spread, 1.0))

    def forward(self, rows: Tensor) -> Tensor:
        scaled = (rows[:, self.numeric] - self.centre) / self.scale
        parts = [LINEAR_RANGE * (scaled / LINEAR_RANGE).asinh().nan_to_num()]
        for index, count in self.categorical.items():
            codes = rows[:, index].nan_to_num(count).long()
            parts.append(F.one_hot(codes, count + 1)[:, :count])
        return torch.cat(parts, 1)
