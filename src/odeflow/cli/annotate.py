"""Stream a user's table through a model, keeping its rows in order and its cells as typed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from tqdm import tqdm

from odeflow.data.tables.reader import Chunk
from odeflow.data.tables.schema import Encoder
from odeflow.data.tables.writer import Columns, write_table

log = logging.getLogger("odeflow")
Compute = Callable[[Tensor], Columns]

ROWS_AT_ONCE = 4_096
NAMED_FAULTS = 5


def number_columns(values: Tensor) -> list[pa.Array]:
    """(rows, columns) numbers as columns in which NaN is an empty cell."""
    return [pa.array(column, mask=np.isnan(column)) for column in values.double().numpy().T]


def annotate(
    encoder: Encoder,
    compute: Compute,
    names: Sequence[str],
    output: Path,
    *,
    omit: Sequence[int] = (),
    repeat: int = 1,
) -> int:
    """Write each row `repeat` times, with the columns that `compute` makes of its values.

    A row with an unknown cell gets empty results. Returns the number of rows written.
    """
    table = encoder.table
    kept = [position for position in range(len(table.names)) if position not in omit]
    headings = [(table.headings if table.has_header else table.names)[p] for p in kept]
    for name in names:
        headings.append(name if name not in headings else f"{name}_new")
    faults: dict[str, str] = {}
    rows = empty = 0

    def chunks() -> Iterator[Columns]:
        nonlocal rows, empty
        with tqdm(unit=" rows", disable=None, leave=False) as bar:
            for chunk in _pieces(table.chunks(), repeat):
                encoded = encoder.encode(chunk)
                for row, index in np.argwhere(encoded.unknown)[:1000]:
                    fault = encoder.describe(encoded, row, index)
                    if len(faults) < NAMED_FAULTS:
                        faults.setdefault(fault.partition(", ")[2], fault)
                is_readable = pa.array(~encoded.unknown.any(1))
                results = [
                    pa.compute.if_else(is_readable, column, None)
                    for column in compute(torch.from_numpy(encoded.values))
                ]
                rows, empty = rows + len(chunk.lines), empty + results[0].null_count
                bar.update(len(chunk.lines))
                yield [*(chunk.columns[position] for position in kept), *results]

    write_table(output, headings, chunks(), table.delimiter, table.decimal, not table.is_plain_utf8)
    for fault in faults.values():
        log.warning("%s", fault)
    if empty:
        log.warning("%s of %s rows have a missing or unknown value, and no result", f"{empty:,}", f"{rows:,}")
    return rows


def _pieces(chunks: Iterator[Chunk], repeat: int) -> Iterator[Chunk]:
    for lines, columns in chunks:
        for start in range(0, len(lines) * repeat, ROWS_AT_ONCE):
            index = np.arange(start, min(start + ROWS_AT_ONCE, len(lines) * repeat)) // repeat
            yield Chunk(lines[index], [column.take(index) for column in columns])
