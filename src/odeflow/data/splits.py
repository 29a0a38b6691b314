"""Rows in memory, and how they are shared among training, validation and test."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from odeflow.errors import InputError, check_positive

MIN_TRAINING_ROWS = 10


class Rows(NamedTuple):
    """Examples, and each one's context or class where the task has any."""

    x: Tensor
    y: Tensor | None = None

    def take(self, index: Tensor | np.ndarray | slice) -> "Rows":
        return Rows(self.x[index], None if self.y is None else self.y[index])

    def to(self, device: torch.device | str, **options: Any) -> "Rows":
        y = None if self.y is None else self.y.to(device, **options)
        return Rows(self.x.to(device, **options), y)


@dataclass
class Splits:
    """A data set, ready to train on.

    Attributes:
        schema: Plain values that describe the examples; it is stored in every checkpoint.
        notes: What was used, left out and dropped, for the user to read.
    """

    train: Rows
    val: Rows
    test: Rows
    schema: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    def checksums(self) -> dict[str, str]:
        """Of the values, so that saving a file in another format does not change them."""
        sums = {}
        for name in ("train", "val", "test"):
            digest = hashlib.sha256()
            for part in getattr(self, name):
                digest.update(b"" if part is None else part.contiguous().numpy().data)
            sums[name] = digest.hexdigest()
        return sums


def split_indices(
    count: int,
    shares: Sequence[float],
    seed: int,
    groups: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Indices of the training rows, then of each held-out share.

    Rows of one group stay together, and each class is shared out in proportion.
    """
    for share in shares:
        check_positive("data.val_share and data.test_share", share, zero=True)
    if sum(shares) >= 1:
        raise InputError("data.val_share and data.test_share leave no rows to train on")
    groups = np.arange(count) if groups is None else groups
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first_rows))
    strata = np.zeros(len(order)) if classes is None else classes[first_rows]
    side = np.empty(len(order), dtype=np.int64)
    for stratum in np.unique(strata):
        members = order[strata[order] == stratum]
        place = (np.arange(len(members)) + 0.5) / len(members)
        side[members] = np.searchsorted(np.cumsum(shares), place)
    train, *held_out = (
        np.flatnonzero(side[groups] == k) for k in (len(shares), *range(len(shares)))
    )
    unfilled = any(share and not len(rows) for share, rows in zip(shares, held_out, strict=True))
    if len(train) < MIN_TRAINING_ROWS or unfilled:
        raise InputError(
            f"{count} usable rows are too few: training needs {MIN_TRAINING_ROWS}, "
            "and validation and test need one each"
        )
    return [train, *held_out]
