"""Serve any data source to a Lightning Trainer, in an order that can be resumed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from odeflow.data.images.augmentation import Augmentation
from odeflow.data.splits import Rows, Splits
from odeflow.errors import check_positive


class Source(Protocol):
    def load(self) -> Splits: ...


@dataclass
class Loader:
    """Whole batches by indexing, which costs far less than a DataLoader's row-by-row collation."""

    length: int
    next_batch: Callable[[], Rows]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Rows]:
        return (self.next_batch() for _ in range(self.length))


class DataModule(LightningDataModule):
    """Batches of `Rows`. Batch n depends only on the seed, n and the rank.

    Training batches are cut from one endless run of shuffled epochs, so all are full and no row is
    dropped. Validation and test each come as one batch, which models work through in chunks.

    Args:
        source: Such as `TableSource` or `ToySource`, or `Splits` that are already loaded.
        batch_size: Rows in a training batch, on each rank.
        val_rows: Validate on at most this many rows.
        epoch_steps: Steps in one of the Trainer's epochs; by default, one pass over the rows.
        augmentation: For training images.
    """

    def __init__(
        self,
        source: Source | Splits,
        batch_size: int = 512,
        seed: int = 0,
        val_rows: int = 5_000,
        epoch_steps: int | None = None,
        augmentation: Augmentation | None = None,
    ) -> None:
        super().__init__()
        check_positive("data.batch_size", batch_size, whole=True)
        check_positive("trainer.val_rows", val_rows, whole=True)
        self.splits = source if isinstance(source, Splits) else source.load()
        self.batch_size, self.seed, self.val_rows = batch_size, seed, val_rows
        self.epoch_steps, self.augmentation = epoch_steps, augmentation
        self.batches_drawn = 0

    def train_dataloader(self) -> Loader:
        rows_per_step = self.batch_size * (self.trainer.world_size if self.trainer else 1)
        steps = self.epoch_steps or math.ceil(len(self.splits.train.x) / rows_per_step)
        return Loader(steps, self._next_batch)

    def validation_rows(self) -> Rows:
        rows = self.splits.val
        if len(rows.x) > self.val_rows:
            rows = rows.take(np.random.default_rng(0).permutation(len(rows.x))[: self.val_rows])
        return rows

    def val_dataloader(self) -> Loader:
        rows = self.validation_rows()
        return Loader(1, lambda: rows)

    def test_dataloader(self) -> Loader:
        return Loader(1, lambda: self.splits.test)

    def state_dict(self) -> dict[str, Any]:
        return {"batches_drawn": self.batches_drawn}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches_drawn = state_dict["batches_drawn"]

    def _next_batch(self) -> Rows:
        rank, ranks = (
            (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        )
        count = len(self.splits.train.x)
        epoch, start = divmod((self.batches_drawn * ranks + rank) * self.batch_size, count)
        epochs = range(epoch, epoch + math.ceil((start + self.batch_size) / count))
        orders = [_shuffled(count, self.seed, number) for number in epochs]
        order = orders[0] if len(orders) == 1 else torch.cat(orders)
        self.batches_drawn += 1
        rows = self.splits.train.take(order[start : start + self.batch_size])
        if self.augmentation is None or self.augmentation == Augmentation():
            return rows
        rng = np.random.default_rng([self.seed, self.batches_drawn, rank + 1])
        return Rows(self.augmentation(rows.x, rng), rows.y)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(count))
