"""Tell rows that were copied from rows that agree by chance."""

from typing import NamedTuple

import numpy as np


class Repeats(NamedTuple):
    """How many rows repeat an earlier one, and groups that keep copies together, if any."""

    rows: int
    groups: np.ndarray | None


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.T:
        keys = (keys ^ (column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def find_repeats(rows: np.ndarray) -> Repeats:
    """Copies would leak across a split, but chance repeats are part of the distribution.

    Shuffling each column on its own shows how many repeats chance would give.
    """
    _, first, group, sizes = np.unique(
        row_keys(rows), return_index=True, return_inverse=True, return_counts=True
    )
    count = len(rows) - len(first)
    if not count:
        return Repeats(0, None)
    shuffled = np.random.default_rng(0).permuted(rows, axis=0)
    by_chance = len(rows) - len(np.unique(row_keys(shuffled)))
    if by_chance > count / 10:
        return Repeats(count, None)
    # A row that makes up much of the table is a mode of the data, and every split needs it.
    is_mode = sizes[group] > max(10, len(rows) // 100)
    return Repeats(count, np.where(is_mode, np.arange(len(rows)), first[group]))
