"""Print results as the Markdown tables that the docs hold."""

from collections.abc import Sequence
from statistics import fmean, pstdev


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{fmean(values):.{digits}f} ± {pstdev(values):.{digits}f}"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print(f"|{'---|' * len(cells)}")
