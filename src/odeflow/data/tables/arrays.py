"""Read a table that is already in memory: a data frame, a dict of columns or an array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from odeflow.data.tables.reader import Table
from odeflow.data.tables.schema import Column, Encoder
from odeflow.errors import InputError


def has_names(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def encode_rows(data: Any, columns: Sequence[Column]) -> Tensor:
    """(rows, columns) float64. Named columns are matched by name, and others go by order."""
    if isinstance(data, Tensor) and not any(column.categories for column in columns):
        return _as_rows(data, columns).double()
    if not has_names(data):
        array = _as_rows(
            np.asarray(data, dtype=None if hasattr(data, "dtype") else object), columns
        )
        data = {column.name: cells for column, cells in zip(columns, array.T, strict=True)}
    elif isinstance(data, Mapping):
        data = {name: np.atleast_1d(cells) for name, cells in data.items()}
    encoder = Encoder(Table.from_arrow("the data", pa.table(data)), columns)
    parts = [np.empty((0, len(columns)))]
    for encoded in encoder:
        if len(unknown := np.argwhere(encoded.unknown)):
            raise InputError(encoder.describe(encoded, *unknown[0]).replace("line", "row", 1))
        parts.append(encoded.values)
    return torch.from_numpy(np.concatenate(parts))


def _as_rows(array: Any, columns: Sequence[Column]) -> Any:
    if array.ndim < 2:
        array = array.reshape((-1, 1) if len(columns) == 1 else (1, -1))
    if array.ndim != 2 or array.shape[1] != len(columns):
        names = ", ".join(column.name for column in columns)
        raise InputError(f"expected rows of {len(columns)} ({names}); got {tuple(array.shape)}")
    return array
