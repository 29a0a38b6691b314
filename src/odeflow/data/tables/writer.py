"""Write tables, so that a failure leaves no half file and no cell becomes a formula."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odeflow.data.tables.numbers import as_text, looks_numeric
from odeflow.data.tables.reader import WORKBOOKS
from odeflow.errors import InputError
from odeflow.files import replacing

Columns = Sequence[pa.Array]


def write_table(
    path: Path,
    names: Sequence[str],
    chunks: Iterable[Columns],
    delimiter: str = ",",
    decimal: str = ".",
    byte_order_mark: bool = False,
) -> None:
    """Write Parquet, NPY or delimited text, as the suffix says."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        raise InputError(f"cannot write a workbook: name the output {path.with_suffix('.csv')}")
    with replacing(path) as partial:
        if suffix in (".parquet", ".pq"):
            _write_parquet(partial, names, chunks)
        elif suffix == ".npy":
            _write_array(partial, chunks)
        else:
            if suffix == ".tsv" or (delimiter == " " or (delimiter, suffix) == ("\t", ".csv")):
                delimiter = "\t" if suffix == ".tsv" else ","
            encoding = "utf-8-sig" if byte_order_mark else "utf-8"
            with partial.open("w", encoding=encoding, newline="") as file:
                writer = csv.writer(file, delimiter=delimiter)
                writer.writerow(_to_cells(pa.array(names, pa.string()), decimal))
                for columns in chunks:
                    writer.writerows(zip(*(_to_cells(c, decimal) for c in columns), strict=True))


def _to_cells(column: pa.Array, decimal: str) -> list[str]:
    text = as_text(column)
    if pa.types.is_floating(column.type):
        return pc.replace_substring(text, ".", decimal).to_pylist()
    cells = text.to_pylist()
    risky = pc.indices_nonzero(pc.match_substring_regex(text, r"^(\s*[=@]|\s*[+-].|[\t\r])"))
    if len(risky):
        for index in risky.to_numpy()[~looks_numeric(text.take(risky))]:
            cells[index] = "'" + cells[index]
    return cells


def _write_parquet(path: Path, names: Sequence[str], chunks: Iterable[Columns]) -> None:
    batches = (pa.record_batch(list(columns), names=list(names)) for columns in chunks)
    first = next(batches, None) or pa.record_batch([[] for _ in names], names=list(names))
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


def _write_array(path: Path, chunks: Iterable[Columns]) -> None:
    rows, width = 0, 0
    with path.open("wb") as file:

        def write_header() -> None:
            # NumPy pads its header so that the row count can be filled in afterwards.
            header = {"descr": "<f8", "fortran_order": False, "shape": (rows, width)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        write_header()
        for columns in chunks:
            if not all(pa.types.is_floating(column.type) for column in columns):
                raise InputError("an NPY file holds numbers only: name a CSV or Parquet output")
            block = np.column_stack([column.to_numpy(zero_copy_only=False) for column in columns])
            file.write(block.astype("<f8").tobytes())
            rows, width = rows + len(block), block.shape[1]
        write_header()
