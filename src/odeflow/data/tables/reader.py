"""Stream any table's cells, as typed, in chunks of bounded size."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine

from odeflow.data.tables import layout
from odeflow.data.tables.layout import Format, Row
from odeflow.errors import InputError

MAX_COLUMNS = 2_000
CHUNK_CELLS = 200_000
HEAD_ROWS = 1_000
ENCODING_SAMPLE_BYTES = 2**24
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Chunk(NamedTuple):
    """Some rows: the line of each (or its row number, from 1) and each column's cells."""

    lines: np.ndarray
    columns: list[pa.Array]


@dataclass
class Table:
    """An opened table.

    Attributes:
        headings: The header's cells as typed; empty where there is none.
        names: A distinct name for each column; `column_1` and so on where there is no heading.
    """

    source: str
    headings: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    delimiter: str = ","
    decimal: str = "."
    missing: tuple[str, ...] = ()
    is_plain_utf8: bool = True
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        if (width := len(self.headings)) > MAX_COLUMNS:
            raise InputError(f"{self.source} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
        seen: Counter[str] = Counter()
        self.names = []
        for number, heading in enumerate(self.headings, 1):
            name = " ".join(heading.split()) or f"column_{number}"
            seen[name] += 1
            self.names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")

    @property
    def has_header(self) -> bool:
        return any(self.headings)

    @classmethod
    def from_arrow(cls, source: str, table: pa.Table) -> "Table":
        rows = _chunk_rows(table.num_columns)
        return cls(source, table.column_names, lambda: _numbered(table.to_batches(rows)))


def open_table(path: str | Path, form: Format | None = None) -> Table:
    """Open delimited text, a workbook, Parquet or NPY. Only the first rows are read yet."""
    path, form = Path(path).expanduser(), form or Format()
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}")
    suffix = path.suffix.lower()
    with _naming_failures(path):
        if suffix in (".parquet", ".pq"):
            table = _open_parquet(path)
        elif suffix == ".npy":
            table = _open_array(path)
        elif suffix in WORKBOOKS:
            table = _open_workbook(path, form)
        else:
            table = _open_text(path, form)
    read = table.chunks

    def chunks() -> Iterator[Chunk]:
        with _naming_failures(path):
            yield from read()

    table.chunks, table.missing = chunks, tuple(map(str, form.missing))
    return table


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not all in one encoding: set data.encoding ({error})"
        ) from None
    except (ValueError, LookupError, EOFError, csv.Error, python_calamine.CalamineError) as error:
        message = str(error) if str(path) in str(error) else f"{path}: {error}"
        raise InputError(message) from None


def _open_text(path: Path, form: Format) -> Table:
    encoding = form.encoding or _guess_encoding(path)

    def lines() -> Iterator[str]:
        with path.open(encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file

    delimiter = layout.DELIMITERS.get(form.delimiter or "") or layout.find_delimiter(
        list(islice(lines(), 200))
    )
    table = _open_rows(path, lambda: layout.split_lines(lines(), delimiter), form)
    table.delimiter, table.is_plain_utf8 = delimiter, encoding == "utf_8"
    return table


def _guess_encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(ENCODING_SAMPLE_BYTES) + file.readline(CHUNK_CELLS)
    match = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or "\0" in str(match)[:1000]:
        raise InputError(
            "it has NUL bytes, or is not UTF-8, UTF-16 or Windows-1252: set data.encoding"
        )
    return "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding


def _open_workbook(path: Path, form: Format) -> Table:
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    names = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)
    if str(form.sheet) not in names and (form.sheet is not None or len(names) > 1):
        raise InputError(f"choose one of its sheets with data.sheet: {', '.join(names)}")
    sheet = sheets[names[0] if form.sheet is None else str(form.sheet)]

    def text(cell: object) -> str:
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    rows = [list(map(text, row)) for row in sheet.to_python(skip_empty_area=True)]
    first_line = sheet.start[0] + 1 if sheet.start else 1
    numbered = [row for row in enumerate(rows, first_line) if any(row[1])]
    return _open_rows(path, lambda: iter(numbered), form)


def _open_rows(path: Path, rows: Callable[[], Iterator[Row]], form: Format) -> Table:
    head = list(islice(rows(), 10))
    if not head:
        raise InputError("the file is empty")
    head = list(islice(rows(), min(HEAD_ROWS, _chunk_rows(len(head[-1][1])))))
    header = layout.find_header(head, form.header)
    decimal = layout.DECIMALS.get(form.decimal or "") or layout.find_decimal(
        [row for row in head if row[0] >= header.first_line]
    )
    width = len(header.names)

    def chunks() -> Iterator[Chunk]:
        body = (row for row in rows() if row[0] >= header.first_line)
        while batch := list(islice(body, _chunk_rows(width))):
            cells = [row[1] if len(row[1]) == width else _fit(row, width) for row in batch]
            columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
            yield Chunk(np.array([line for line, _ in batch]), columns)

    return Table(str(path), header.names, chunks, decimal=decimal)


def _fit(row: Row, width: int) -> list[str]:
    line, cells = row
    if any(cell.strip() for cell in cells[width:]):
        raise InputError(
            f"line {line} has {len(cells)} cells where the table has {width}: "
            "quote text that holds the delimiter, or set data.delimiter"
        )
    return (cells + [""] * width)[:width]


def _open_parquet(path: Path) -> Table:
    names = pq.read_schema(path).names

    def chunks() -> Iterator[Chunk]:
        with pq.ParquetFile(path) as file:
            yield from _numbered(file.iter_batches(_chunk_rows(len(names))))

    return Table(str(path), names, chunks)


def _open_array(path: Path) -> Table:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise InputError(f"expected rows by columns of numbers; got {array.dtype} {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    rows = _chunk_rows(array.shape[1])

    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(array), rows):
            block = np.asarray(array[start : start + rows], dtype=np.float64)
            yield Chunk(np.arange(len(block)) + start + 1, [pa.array(column) for column in block.T])

    return Table(str(path), [""] * array.shape[1], chunks)


def _numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    start = 1
    for batch in batches:
        yield Chunk(np.arange(start, start + batch.num_rows), batch.columns)
        start += batch.num_rows


def _chunk_rows(width: int) -> int:
    return max(20, CHUNK_CELLS // max(width, 1))
