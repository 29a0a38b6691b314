"""odeflow report: tables and plots over a sweep."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from odeflow.analysis.plots.canvas import save_figures
from odeflow.analysis.plots.sweeps import sweep_figures
from odeflow.analysis.sweeps import COSTS, NUMERALS, Group, Sweep
from odeflow.cli.console import typed_path
from odeflow.data.tables.writer import write_table
from odeflow.errors import InputError
from odeflow.runs.folder import write_text

MIXTURE = "mixture/components"


def run(options: Namespace, overrides: list[str]) -> None:
    if overrides or len(options.classes or ()) >= len(NUMERALS):
        raise InputError(f"report takes a folder and up to {len(NUMERALS) - 1} --classes limits")
    sweep, folder = Sweep(options.sweep_dir), options.sweep_dir / "report"
    columns = {**dict(list(COSTS.items())[:2]), **{f: f for f in sweep.figures}, **COSTS}
    if any(group.statistics(MIXTURE) for group in sweep.groups):
        columns["mixture in place of the network"] = MIXTURE
    text = _results(sweep, columns)
    for figure in sweep.figures if sweep.keys else ():
        text += "\n" + _classes(sweep, figure, options.classes or sweep.class_limits(figure))
    write_text(folder / "report.md", text)
    _write_csv(sweep, columns, folder / "report.csv")
    if sweep.figures:
        save_figures(sweep_figures(sweep), folder)
    print(f"{text}\nWritten to {typed_path(folder)}")


def _results(sweep: Sweep, columns: dict[str, str]) -> str:
    rows = []
    for group in sweep.groups:
        cells = [_spread(group, metric) for metric in columns.values()]
        counts = (len(group.finished), len(group.jobs) - len(group.finished))
        rows.append([*map(_escape, group.settings.values()), *cells, *map(str, counts)])
    table = _markdown([*map(_escape, sweep.keys), *columns, "finished", "failed"], rows)
    return f"Mean ± uncorrected standard deviation over seeds.\n\n{table}"


def _classes(sweep: Sweep, figure: str, limits: Sequence[float]) -> str:
    rows = [
        [_escape(name), *map(str, counts)] for name, counts in sweep.classes(figure, limits).items()
    ]
    cuts = " and ".join(f"{limit:.5g}" for limit in sorted(limits))
    table = _markdown(["setting", *NUMERALS[: len(limits) + 1]], rows)
    return f"Settings by performance class (I is best; {figure} cut at {cuts}).\n\n{table}"


def _spread(group: Group, metric: str) -> str:
    digits = 4 if metric.startswith("test/") else 0 if metric in ("train/nte", "train/steps") else 1
    shown = (group.statistics(metric) or ())[: len(group.finished)]  # One job has no spread.
    return " ± ".join(f"{number:,.{digits}f}" for number in shown)


def _escape(text: str) -> str:
    """Users' text must not become a table border, a link or HTML. An _ inside a word is safe."""
    return re.sub(r"([\\|*`\[\]<>&$~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def _write_csv(sweep: Sweep, columns: dict[str, str], path: Path) -> None:
    table = {key: [group.settings[key] for group in sweep.groups] for key in sweep.keys}
    numbers: dict[str, list[float | None]] = {}
    for name, metric in columns.items():
        found = [group.statistics(metric) or (None, None) for group in sweep.groups]
        numbers |= {f"{name} mean": [f[0] for f in found], f"{name} std": [f[1] for f in found]}
    numbers["finished"] = [len(group.finished) for group in sweep.groups]
    numbers["failed"] = [len(group.jobs) - len(group.finished) for group in sweep.groups]
    arrays = [
        *map(pa.array, table.values()),
        *(pa.array(n, pa.float64()) for n in numbers.values()),
    ]
    write_table(path, [*table, *numbers], [arrays])
