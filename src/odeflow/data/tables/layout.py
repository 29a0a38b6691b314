"""Work out a table's delimiter, header and decimal mark from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from odeflow.data.tables.numbers import is_missing, looks_numeric, parse_numbers
from odeflow.errors import InputError, check_choice, check_positive

DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Format:
    """What a user may say about a file that is ambiguous. None means: work it out.

    Attributes:
        header: The line that holds the column names, from 1; 0 if there is none.
        missing: More words or numbers that stand for a missing value.
    """

    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_choice("data.delimiter", self.delimiter or "comma", DELIMITERS)
        check_choice("data.decimal", self.decimal or "point", DECIMALS)
        check_positive("data.header", self.header or 0, whole=True, zero=True)


class Header(NamedTuple):
    """The column names, all empty if the file has none, and the line where the data begin."""

    names: list[str]
    first_line: int


def split_lines(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Each row that is not blank, with the line it begins on."""
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t"), 1
    for cells in reader:
        if any(cells) and (cells[0].strip() or "".join(cells).strip()):
            yield line, cells
        line = reader.line_num + 1


def find_delimiter(lines: list[str]) -> str:
    """The one that cuts most rows into equally many cells, and then into the most numbers."""

    def merit(delimiter: str) -> tuple[bool, int, float]:
        rows = [cells for _, cells in split_lines(lines, delimiter)] or [[""]]
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        numeric = looks_numeric(pa.array([cell for row in rows[-20:] for cell in row]))
        plausible = width > 1 and agreeing > len(rows) / 2
        if delimiter == " ":
            return plausible and numeric.mean() > 0.9, 0, 0.0
        # Commas also stand inside numbers and text, so any other mark that fits comes first.
        return plausible, 1 if delimiter == "," else 2, float(numeric.mean())

    best = max(DELIMITERS.values(), key=merit)
    if merit(best)[0]:
        return best
    # One column. A comma in it can only be a decimal mark, unless the header has one as well.
    return "," if any(len(cells) > 1 for _, cells in list(split_lines(lines, ","))[:1]) else ";"


def find_header(rows: list[Row], line: int | None) -> Header:
    """The header is the fullest row above the first row of numbers."""
    width = Counter(len(cells) for _, cells in rows[-50:]).most_common(1)[0][0]
    if line == 0:
        return Header([""] * width, 1)
    if line is not None:
        named = [row for row in rows if row[0] == line]
        if not named:
            raise InputError(f"line {line}, given as data.header, is empty or past the end")
        return _header_from(named[0], rows, width)
    grid = pa.array([cell for _, cells in rows for cell in (cells + [""] * width)[:width]])
    is_number = looks_numeric(grid).reshape(-1, width)
    is_word = ~is_number & ~is_missing(grid).reshape(-1, width)
    body = slice(len(rows) // 2, None)
    numeric = is_number[body].sum(0) > is_word[body].sum(0)
    numbers, words = is_number[:, numeric].sum(1), is_word[:, numeric].sum(1)
    filled = np.array([sum(bool(cell.strip()) for cell in cells) for _, cells in rows])
    is_data = (numbers > words) & (filled > width / 2)
    start = int(is_data.argmax()) if is_data.any() else min(len(rows), 20)
    above = [i for i in range(start) if filled[i] >= width / 2 and len(rows[i][1]) >= width - 1]
    if is_data.any() and _counts_up(rows[start][1]):
        return _header_from(rows[start], rows, width)
    above = [i for i in above if words[i] or not numeric.any()]
    if above:
        # A title has one cell, so it can tie only with the header of a narrow table, below it.
        fullest = max(above, key=lambda i: (min(filled[i], width), i if filled[i] == 1 else -i))
        if filled[fullest] > 1 or width == 1 or not rows[fullest][1][0].strip():
            return _header_from(rows[fullest], rows, width)
        if width == 2 and len(rows[fullest][1]) == 1:
            raise InputError(
                f"line {rows[fullest][0]} may be a title over two columns, or the name of one with "
                "decimal commas: set data.delimiter=semicolon for one column"
            )
    if start == 0 and words[0]:
        raise InputError(
            f"line {rows[0][0]} holds both numbers and words: set data.header={rows[0][0]} if it "
            "names the columns, or data.header=0 if nothing does"
        )
    first = next((i for i in range(start + 1) if i == start or (numbers[i] and not words[i])), 0)
    return Header([""] * width, rows[min(first, len(rows) - 1)][0])


def _counts_up(cells: list[str]) -> bool:
    """Whether a row is like the 0, 1, 2 that pandas writes for names, or a run of years."""
    named = [cell.strip() for cell in cells[not cells[0].strip().isdecimal() :]]
    if len(named) < 2 or not all(cell.isdecimal() for cell in named):
        return False
    first = int(named[0])
    is_run = named == [str(first + offset) for offset in range(len(named))]
    return is_run and (first == 0 or (1800 < first < 2200 and len(named) > 2))


def _header_from(row: Row, rows: list[Row], width: int) -> Header:
    line, names = row
    if len(names) == width - 1:
        # Either every row ends in a delimiter, or R has written row names without a heading.
        ends_empty = not any(cells[-1] for number, cells in rows[-20:] if number > line)
        names = [*names, ""] if ends_empty else ["", *names]
    return Header(names + [""] * (width - len(names)), line + 1)


def find_decimal(rows: list[Row]) -> str:
    """The mark under which more cells are numbers. `1,234` alone settles nothing."""
    lines = [line for line, cells in rows for _ in cells]
    cells = pa.array([cell for _, cells in rows for cell in cells], pa.string())
    point, comma = (parse_numbers(cells, mark).values for mark in ".,")
    for_point = int((~np.isnan(point) & np.isnan(comma)).sum())
    for_comma = int((np.isnan(point) & ~np.isnan(comma)).sum())
    if for_point or for_comma:
        return "," if for_comma > for_point else "."
    for index in np.flatnonzero((point != comma) & ~np.isnan(point)):
        if re.search(",", cell := cells[index].as_py()):
            raise InputError(
                f"line {lines[index]}: {cell!r} may have a decimal comma or a thousands mark: "
                "set data.decimal=comma or data.decimal=point"
            )
    return "."
