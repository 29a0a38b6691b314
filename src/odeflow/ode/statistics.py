"""What each solve cost, and a way to collect that around any code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class SolveStats:
    """The cost of one solve. `nbe` stays 0 until the backward pass has run.

    Attributes:
        nfe: Forward evaluations, rejected steps and the first-step probe included.
        nbe: Evaluations differentiated (`backprop`, `checkpoint`) or made backwards (`adjoint`).
        accepted: Accepted forward steps.
        rejected: Rejected forward steps.
    """

    nfe: int = 0
    nbe: int = 0
    accepted: int = 0
    rejected: int = 0

    @classmethod
    def total(cls, solves: Iterable["SolveStats"]) -> "SolveStats":
        counts = [(solve.nfe, solve.nbe, solve.accepted, solve.rejected) for solve in solves]
        return cls(*map(sum, zip(*counts, strict=True)))


_open_records: ContextVar[tuple[list[SolveStats], ...]] = ContextVar("records", default=())


@contextmanager
def record_solves() -> Iterator[list[SolveStats]]:
    """Collect the statistics of every solve that starts inside the block.

    >>> with record_solves() as solves:
    ...     flow.log_prob(x).mean().backward()
    >>> SolveStats.total(solves).nbe
    """
    solves: list[SolveStats] = []
    _open_records.set((*_open_records.get(), solves))
    try:
        yield solves
    finally:
        # Callbacks close their records in the order they opened them, so this cannot just pop.
        _open_records.set(tuple(record for record in _open_records.get() if record is not solves))


def start_stats() -> SolveStats:
    """Counters for a new solve, entered in every open record."""
    stats = SolveStats()
    for record in _open_records.get():
        record.append(stats)
    return stats
