"""Tell a table's numbers from its missing cells and its text."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    ["", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "#n/a", "#div/0!"]
)
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_GROUP_MARKS = {".": "[, '\u00a0\u202f\u2019]", ",": "[. '\u00a0\u202f\u2019]"}


class Numbers(NamedTuple):
    """A column as float64, NaN wherever it holds no number, and which of those cells hold text."""

    values: np.ndarray
    is_text: np.ndarray


def as_text(cells: pa.Array) -> pa.Array:
    return pc.fill_null(cells.cast(pa.string()), "")


def is_missing(cells: pa.Array, missing: Collection[str] = ()) -> np.ndarray:
    words = pa.array(sorted(MISSING | {word.strip().lower() for word in missing}))
    found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells))), words)
    return found.to_numpy(zero_copy_only=False)


def parse_numbers(cells: pa.Array, decimal: str = ".", missing: Collection[str] = ()) -> Numbers:
    """Read numbers with this decimal mark, and digit groups with any other usual mark."""
    is_text = np.zeros(len(cells), dtype=bool)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        if not missing:
            return Numbers(_to_floats(cells), is_text)
    elif decimal == "." and not missing and pa.types.is_string(cells.type):
        try:
            return Numbers(_to_floats(cells), is_text)
        except pa.ArrowInvalid:
            pass  # Some cell is no plain number, so each has to be looked at.
    text = pc.replace_substring(pc.utf8_trim_whitespace(as_text(cells)), "\u2212", "-")
    marks, point = _GROUP_MARKS[decimal], re.escape(decimal)
    grouped = pc.match_substring_regex(
        text, rf"^[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+({point}\d*)?$"
    )
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    absent = is_missing(cells, missing)
    is_number = pc.match_substring_regex(text, _PLAIN).to_numpy(zero_copy_only=False) & ~absent
    return Numbers(_to_floats(pc.if_else(is_number, text, None)), ~is_number & ~absent)


def looks_numeric(cells: pa.Array) -> np.ndarray:
    """Which cells are numbers under either decimal mark."""
    return ~np.isnan(parse_numbers(cells, ".").values) | ~np.isnan(parse_numbers(cells, ",").values)


def _to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
