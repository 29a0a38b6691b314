"""Decide from a training table which of its columns to use, and as what."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odeflow.data.tables.numbers import MISSING, parse_numbers
from odeflow.data.tables.reader import Chunk, Table
from odeflow.data.tables.schema import Column, Schema, find_column, to_labels
from odeflow.errors import InputError

MAX_CATEGORIES = 1_000
SAMPLE_ROWS = 20_000
_INDEX_NAME = re.compile(r"(|id|idx|index|row|row ?names?|unnamed: \d+|__index_level_\d+__)", re.I)
# Elsewhere these mean a missing value, but as labels they are usually meant.
_LABEL_WORDS = {"none", "-"}


class _Profile(NamedTuple):
    cells: pa.ChunkedArray
    numbers: np.ndarray
    words: int

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) > 0 and len(self.numbers) >= self.words


def choose_schema(
    table: Table,
    chunks: Sequence[Chunk],
    columns: Sequence[str] | None,
    context: Sequence[str],
    target: str | None,
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each other column was left out. Only classifiers take text inputs."""
    profiles = [_profile(table, chunks, position) for position in range(len(table.names))]

    def column_at(position: int, as_labels: bool = False) -> Column:
        if profiles[position].is_numeric and not as_labels:
            return Column(table.names[position], position)
        labels = _labels(table, profiles[position])
        if not 0 < len(labels) <= MAX_CATEGORIES:
            raise InputError(
                f"column {table.names[position]} has {len(labels):,} different labels; "
                f"it needs between 1 and {MAX_CATEGORIES:,}"
            )
        return Column(table.names[position], position, labels)

    given = [column_at(find_column(table, name)) for name in context]
    label = None if target is None else column_at(find_column(table, target), as_labels=True)
    taken = {column.position for column in (*given, label) if column}
    left_out = {}
    if columns is None:
        positions = []
        for position in sorted(set(range(len(profiles))) - taken):
            reason = _reason_to_skip(table, position, profiles[position], label is not None)
            if reason:
                left_out[table.names[position]] = reason
            else:
                positions.append(position)
    else:
        positions = [find_column(table, name) for name in columns]
        if len({*positions, *taken}) < len(positions) + len(taken):
            raise InputError("a column is named twice among data.columns, .context and .target")
        for position in positions:
            if label is None and not profiles[position].is_numeric:
                raise InputError(
                    f"column {table.names[position]} holds no numbers, so it has no density: "
                    "take it out of data.columns, or give it as data.context"
                )
        unused = sorted(set(range(len(profiles))) - taken - set(positions))
        left_out = {table.names[position]: "not in data.columns" for position in unused}
    if not positions:
        reasons = ", ".join(f"{name} ({reason})" for name, reason in list(left_out.items())[:8])
        raise InputError(f"{table.source} has no column to model; left out: {reasons}")
    return Schema([column_at(p) for p in positions], given, label, len(profiles)), left_out


def _profile(table: Table, chunks: Sequence[Chunk], position: int) -> _Profile:
    cells = pa.chunked_array([chunk.columns[position] for chunk in chunks])
    sample = cells.take(np.arange(0, len(cells), -(-len(cells) // SAMPLE_ROWS)))
    if pa.types.is_nested(cells.type):
        return _Profile(pa.chunked_array([[""]]), np.empty(0), len(sample))
    values, is_text = parse_numbers(sample.combine_chunks(), table.decimal, table.missing)
    return _Profile(cells, values[~np.isnan(values)], int(is_text.sum()))


def _labels(table: Table, profile: _Profile) -> list[str]:
    absent = (MISSING - _LABEL_WORDS) | {word.lower() for word in table.missing}
    found = pc.unique(to_labels(pc.unique(profile.cells), table)).to_pylist()
    return sorted(label for label in found if label.lower() not in absent)


def _reason_to_skip(table: Table, position: int, profile: _Profile, allow_text: bool) -> str | None:
    rows = min(len(profile.cells), SAMPLE_ROWS)
    if not profile.is_numeric:
        if not profile.words:
            return "empty"
        if not allow_text:
            return "text"
        is_free_text = len(_labels(table, profile)) > min(MAX_CATEGORIES, rows // 4)
        return "text that hardly repeats" if is_free_text else None
    numbers = profile.numbers
    if len(numbers) < len(range(0, len(profile.cells), -(-len(profile.cells) // rows))) / 2:
        return "mostly missing"
    if (numbers == np.round(numbers)).all() and len(np.unique(numbers)) == len(numbers):
        named_so = table.has_header and _INDEX_NAME.fullmatch(table.headings[position].strip())
        if named_so or (len(numbers) >= 10 and np.ptp(np.diff(numbers)) == 0):
            return "a row index"
    return None
