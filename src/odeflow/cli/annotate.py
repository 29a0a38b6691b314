"""Stream a user's file through a model, keeping its rows in order and its cells as typed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from tqdm import tqdm

from odeflow.data.images import arrays
from odeflow.data.images.files import SUFFIXES, Shape, find_images, read_image
from odeflow.data.tables.reader import Chunk
from odeflow.data.tables.schema import Encoder
from odeflow.data.tables.writer import Columns, write_table
from odeflow.errors import InputError

log = logging.getLogger("odeflow")
Compute = Callable[[Tensor], Columns]

ROWS_AT_ONCE = 4_096
IMAGES_AT_ONCE = 128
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
                results = _blank(compute(torch.from_numpy(encoded.values)), encoded.unknown.any(1))
                rows, empty = rows + len(chunk.lines), empty + results[0].null_count
                bar.update(len(chunk.lines))
                yield [*(chunk.columns[position] for position in kept), *results]

    write_table(output, headings, chunks(), table.delimiter, table.decimal, not table.is_plain_utf8)
    for fault in faults.values():
        log.warning("%s", fault)
    if empty:
        log.warning(
            "%s of %s rows have a missing or unknown value, and no result",
            f"{empty:,}",
            f"{rows:,}",
        )
    return rows


def annotate_images(
    source: Path, shape: Shape, compute: Compute, names: Sequence[str], output: Path
) -> int:
    """Write a row for each image of a folder, a file or an NPZ. An unreadable one is named."""
    if source.suffix.lower() in arrays.SUFFIXES and source.is_file():
        stored = np.concatenate([part.pixels for part in arrays.read_arrays(source).values()])
        labels = [str(index) for index in range(len(stored))]

        def read(index: int) -> np.ndarray:
            return arrays.as_images(stored[index : index + 1], shape)[0]
    else:
        is_image = source.suffix.lower() in SUFFIXES and source.is_file()
        paths = [source] if is_image else find_images(source)
        labels = [source.name if is_image else str(path.relative_to(source)) for path in paths]

        def read(index: int) -> np.ndarray:
            return read_image(paths[index], shape)

    if not labels:
        raise InputError(f"there are no images in {source}")

    def chunks() -> Iterator[Columns]:
        for start in tqdm(range(0, len(labels), IMAGES_AT_ONCE), disable=None, leave=False):
            batch = labels[start : start + IMAGES_AT_ONCE]
            pixels, failed = np.zeros((len(batch), *shape), np.uint8), np.zeros(len(batch), bool)
            for offset in range(len(batch)):
                try:
                    pixels[offset] = read(start + offset)
                except InputError as error:
                    failed[offset] = True
                    log.warning("%s", error)
            yield [pa.array(batch), *_blank(compute(torch.from_numpy(pixels)), failed)]

    write_table(output, ["image", *names], chunks())
    return len(labels)


def _blank(columns: Columns, rows: np.ndarray | np.bool_) -> Columns:
    return [pc.if_else(rows, None, column) for column in columns]


def _pieces(chunks: Iterator[Chunk], repeat: int) -> Iterator[Chunk]:
    for lines, columns in chunks:
        for start in range(0, len(lines) * repeat, ROWS_AT_ONCE):
            index = np.arange(start, min(start + ROWS_AT_ONCE, len(lines) * repeat)) // repeat
            yield Chunk(lines[index], [column.take(index) for column in columns])
