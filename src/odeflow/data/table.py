"""A user's table as training, validation and test rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from odeflow.data.repeats import find_repeats, row_keys
from odeflow.data.splits import Rows, Splits, split_indices
from odeflow.data.tables.layout import Format
from odeflow.data.tables.reader import Chunk, Table, open_table
from odeflow.data.tables.schema import Encoder, Schema
from odeflow.data.tables.selection import choose_schema
from odeflow.errors import InputError

MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class TableSource(Format):
    """Rows from CSV and its kin, a workbook, Parquet or NPY.

    Attributes:
        val_path: Without it, `val_share` of the rows are held out. Likewise `test_path`.
        columns: The columns to model, or a classifier's inputs. By default, all that suit.
        context: Columns that a density is conditioned on.
        target: The column that a classifier predicts.
    """

    path: str | Path | None = None
    val_path: str | Path | None = None
    test_path: str | Path | None = None
    columns: Sequence[str] | None = None
    context: Sequence[str] = ()
    target: str | None = None
    val_share: float = 0.1
    test_share: float = 0.1
    split_seed: int = 0

    def load(self) -> Splits:
        if self.path is None:
            raise InputError("data=table needs a file: add data.path=FILE")
        table = open_table(self.path, self)
        chunks = _read_all(table)
        target = None if self.target is None else str(self.target)
        columns = None if self.columns is None else _names(self.columns)
        schema, left_out = choose_schema(table, chunks, columns, _names(self.context), target)
        notes = _describe_columns(table, schema, left_out)
        rows = _usable_rows(table, chunks, schema, notes)
        del chunks
        paths = (self.val_path, self.test_path)
        shares = [
            0.0 if path else share
            for path, share in zip(paths, (self.val_share, self.test_share), strict=True)
        ]
        parts = [rows[index] for index in self._split(rows, shares, notes)]
        for place, (name, path) in enumerate(zip(("val", "test"), paths, strict=True), 1):
            if path:
                other = open_table(path, self)
                parts[place] = _usable_rows(other, _read_all(other), schema, notes)
                if shared := int(np.isin(row_keys(parts[place]), row_keys(parts[0])).sum()):
                    notes.append(f"{shared:,} rows of {other.source} are also training rows")
            if not len(parts[place]):
                raise InputError(f"no {name} rows: set data.{name}_share or data.{name}_path")
        if schema.target is None:
            schema = _mark_constants(schema, parts[0], notes)
        train, val, test = (_to_rows(part, schema) for part in parts)
        return Splits(train, val, test, {"table": schema.to_dict()}, notes)

    def _split(self, rows: np.ndarray, shares: list[float], notes: list[str]) -> list[np.ndarray]:
        repeats = find_repeats(rows)
        if repeats.rows:
            handling = "copies stay on one side of the split" if any(shares) else "all are kept"
            if repeats.groups is None:
                handling = "chance explains them, so they count as any row"
            notes.append(f"{repeats.rows:,} rows repeat an earlier row; {handling}")
        classes = None if self.target is None else rows[:, -1]
        return split_indices(len(rows), shares, self.split_seed, repeats.groups, classes)


def _names(names: Sequence[str] | None) -> list[str]:
    return [str(name) for name in (names if isinstance(names, list | tuple) else [names])]


def _read_all(table: Table) -> list[Chunk]:
    chunks, cells = [], 0
    for chunk in table.chunks():
        chunks.append(chunk)
        if (cells := cells + len(chunk.lines) * len(chunk.columns)) > MAX_CELLS:
            raise InputError(f"{table.source} has over {MAX_CELLS:,} cells: train on a sample")
    if not cells:
        raise InputError(f"{table.source} has no rows")
    return chunks


def _usable_rows(
    table: Table, chunks: Iterable[Chunk], schema: Schema, notes: list[str]
) -> np.ndarray:
    """The rows that are complete. A classifier does without inputs that are missing."""
    columns = [*schema.columns, *schema.context, *filter(None, [schema.target])]
    encoder = Encoder(table, columns, schema.width)
    is_numeric = np.array([column.categories is None for column in columns])
    needed = np.array([schema.target in (None, column) for column in columns])
    kept, dropped, gaps = [], 0, Counter[str]()
    for encoded in map(encoder.encode, chunks):
        absent = np.isnan(encoded.values) & needed
        # A footer has words too, but unlike a row with a typing error it is incomplete.
        complete = ~(absent & ~encoded.unknown).any(1, keepdims=True)
        if len(strays := np.argwhere(encoded.unknown & complete & (is_numeric | needed))):
            remedy = "correct it, or list it in data.missing=[...] to treat it as missing"
            raise InputError(f"{table.source}, {encoder.describe(encoded, *strays[0])}: {remedy}")
        kept.append(encoded.values[~absent.any(1)])
        dropped += int(absent.any(1).sum())
        gaps.update({c.name: int(n) for c, n in zip(columns, absent.sum(0), strict=True) if n})
    rows = np.concatenate(kept)
    where = ", ".join(f"{name} {count:,}" for name, count in gaps.most_common(6))
    if not len(rows):
        raise InputError(f"every row of {table.source} lacks a value ({where}): set data.columns")
    if dropped:
        notes.append(
            f"dropped {dropped:,} of {dropped + len(rows):,} rows of {table.source} "
            f"for missing or infinite values ({where})"
        )
    return rows


def _mark_constants(schema: Schema, train: np.ndarray, notes: list[str]) -> Schema:
    columns = [
        replace(column, constant=float(values[0])) if np.ptp(values) == 0 else column
        for column, values in zip(schema.columns, train.T, strict=False)
    ]
    constant = [column.name for column in columns if column.constant is not None]
    if len(constant) == len(columns):
        raise InputError(f"there is nothing to model: {', '.join(constant)} never varies")
    if constant:
        notes.append(f"constant, so set aside and restored in samples: {', '.join(constant)}")
    return replace(schema, columns=columns)


def _to_rows(values: np.ndarray, schema: Schema) -> Rows:
    x, y = (torch.from_numpy(part.copy()) for part in np.hsplit(values, [len(schema.columns)]))
    if schema.target:
        return Rows(x, y[:, 0].long())
    return Rows(x, y if schema.context else None)


def _describe_columns(table: Table, schema: Schema, left_out: dict[str, str]) -> list[str]:
    notes = [] if table.has_header else [f"{table.source} has no header; columns go by number"]
    notes.append(f"columns used: {', '.join(column.name for column in schema.columns)}")
    if schema.context:
        notes.append(f"context: {', '.join(column.name for column in schema.context)}")
    if left_out:
        reasons = (f"{name} ({reason})" for name, reason in left_out.items())
        notes.append(f"columns left out: {', '.join(reasons)}")
    return notes
