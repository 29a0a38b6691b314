"""Which columns a model reads, and how a table's cells become its numbers."""

import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odeflow.data.tables.numbers import as_text, is_missing, parse_numbers
from odeflow.data.tables.reader import Chunk, Table
from odeflow.errors import InputError


@dataclass(frozen=True)
class Column:
    """A column of numbers or, with `categories`, of labels that are read as their index.

    `position` is its place in the training file, by which a file without a header is matched.
    `constant` is its value if every training row has the same.
    """

    name: str
    position: int
    categories: Sequence[str] | None = None
    constant: float | None = None


@dataclass(frozen=True)
class Schema:
    """The modelled columns or inputs, and the context columns or target."""

    columns: Sequence[Column]
    context: Sequence[Column] = ()
    target: Column | None = None
    width: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Schema":
        columns, context = ([Column(**c) for c in stored[key]] for key in ("columns", "context"))
        target = Column(**stored["target"]) if stored["target"] else None
        return cls(columns, context, target, stored["width"])


class Encoded(NamedTuple):
    """A chunk as (rows, columns) numbers. A cell that is missing or `unknown` is NaN.

    An unknown cell is a word among numbers, or a category that training never saw.
    """

    chunk: Chunk
    values: np.ndarray
    unknown: np.ndarray


class Encoder:
    """Reads given columns from one table, matching names in any order and letter case."""

    def __init__(self, table: Table, columns: Sequence[Column], training_width: int = 0) -> None:
        self.table, self.columns = table, columns
        if table.has_header:
            self.positions = [find_column(table, column.name) for column in columns]
        elif len(table.names) == training_width:
            self.positions = [column.position for column in columns]
        elif len(table.names) == len(columns):
            in_file_order = sorted(column.position for column in columns)
            self.positions = [in_file_order.index(column.position) for column in columns]
        else:
            names = ", ".join(column.name for column in columns)
            raise InputError(f"{table.source} has no header: add one that names {names}")

    def __iter__(self) -> Iterator[Encoded]:
        return map(self.encode, self.table.chunks())

    def encode(self, chunk: Chunk) -> Encoded:
        values = np.empty((len(chunk.lines), len(self.columns)))
        unknown = np.empty(values.shape, dtype=bool)
        for index, (column, position) in enumerate(zip(self.columns, self.positions, strict=True)):
            cells = chunk.columns[position]
            if column.categories is None:
                parsed = parse_numbers(cells, self.table.decimal, self.table.missing)
                values[:, index], unknown[:, index] = parsed
            else:
                labels = to_labels(cells, self.table)
                codes = pc.index_in(labels, pa.array(column.categories, pa.string()))
                values[:, index] = codes.to_numpy(zero_copy_only=False)
                present = ~is_missing(cells, self.table.missing)
                unknown[:, index] = np.isnan(values[:, index]) & present
        values[np.isinf(values)] = np.nan
        return Encoded(chunk, values, unknown)

    def describe(self, encoded: Encoded, row: int, index: int) -> str:
        """Where an unknown cell is, and what is wrong with it."""
        column, chunk = self.columns[index], encoded.chunk
        cell = str(chunk.columns[self.positions[index]][row].as_py())[:40]
        fault = "is not a number" if column.categories is None else "was not seen in training"
        return f"line {chunk.lines[row]}, column {column.name}: {cell!r} {fault}"


def to_labels(cells: pa.Array, table: Table) -> pa.Array:
    """Categories as text, without stray spaces, and with `5.0` the same as `5`."""
    text = pc.utf8_normalize(pc.utf8_trim_whitespace(as_text(cells)), "NFKC")
    return pc.replace_substring_regex(text, rf"^(-?\d+)[{table.decimal}]0*$", r"\1")


def find_column(table: Table, name: str) -> int:
    if name in table.names:
        return table.names.index(name)
    matches = [index for index, other in enumerate(table.names) if _fold(other) == _fold(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{table.source} has several columns that {name!r} could mean")
    near = difflib.get_close_matches(name, table.names, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(table.names[:12])}"
    raise InputError(f"{table.source} has no column {name!r}; {hint}")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()
