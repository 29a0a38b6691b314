"""Take the examples out of a user's own LightningDataModule."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from pytorch_lightning import LightningDataModule

from odeflow.data.splits import Rows, Splits
from odeflow.data.table import MAX_CELLS
from odeflow.data.tables.schema import Column, Schema
from odeflow.errors import InputError
from odeflow.randomness import seeded


def drain(make: Callable[[], LightningDataModule], labelled: bool) -> Splits:
    """Read each of the three loaders once. A batch is `x`, `(x,)`, or `(x, context or class)`."""
    with seeded(0):
        module = make()
        module.prepare_data()
        module.setup("fit")
        train, val = _gather(module.train_dataloader()), _gather(module.val_dataloader())
        module.setup("test")
        parts = [train, val, _gather(module.test_dataloader())]
    labels = None
    if labelled:
        if train.y is None or train.y.is_floating_point():
            raise InputError("a classifier needs batches of (x, integer class)")
        labels = [str(index) for index in range(int(train.y.max()) + 1)]
    if train.x.ndim == 4:
        if train.x.dtype != torch.uint8:
            raise InputError("images must be uint8 tensors of (batch, channels, height, width)")
        parts = parts if labelled else [Rows(part.x) for part in parts]
        schema: dict[str, Any] = {"image": {"shape": list(train.x.shape[1:]), "classes": labels}}
        return Splits(parts[0], parts[1], parts[2], schema)
    if train.x.ndim != 2:
        raise InputError(f"batches must be (rows, columns) or images; got {tuple(train.x.shape)}")
    parts = [
        Rows(x.double(), y if y is None or labelled else y.double().reshape(len(y), -1))
        for x, y in parts
    ]
    width, given = train.x.shape[1], parts[0].y
    columns = [Column(f"x{index + 1}", index) for index in range(width)]
    context = [] if labelled or given is None else range(given.shape[1])
    table = Schema(
        columns,
        [Column(f"context{index + 1}", width + index) for index in context],
        Column("label", width, labels) if labels else None,
        width + len(context),
    )
    return Splits(parts[0], parts[1], parts[2], {"table": table.to_dict()})


def _gather(loader: Iterable[Any]) -> Rows:
    batches, cells = [], 0
    for batch in loader:
        batches.append([batch] if isinstance(batch, torch.Tensor) else list(batch))
        if (cells := cells + batches[-1][0].numel()) > MAX_CELLS:
            raise InputError(f"the DataModule gives over {MAX_CELLS:,} values; is it endless?")
    if not batches:
        raise InputError("one of the DataModule's three loaders is empty")
    return Rows(*(torch.cat(part) for part in zip(*batches, strict=True) if part[0] is not None))
