"""Plots over a sweep."""

from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from odeflow.analysis.plots.canvas import canvas, literal
from odeflow.analysis.plots.curves import series
from odeflow.analysis.sweeps import Sweep

MARKERS, LINES = "osD^vP", ("-", "--", ":", "-.")
MAX_LEGEND = 24


def sweep_figures(sweep: Sweep) -> dict[str, Figure]:
    quality, scatters = canvas(len(sweep.figures), 2, (5.2, 3.8))
    course, (evaluations, tolerances) = canvas(1, 2, (5.2, 3.8))
    finished = [group for group in sweep.groups if group.finished]
    for index, group in enumerate(finished):
        style: dict[str, Any] = {
            "color": colormaps["tab10"](index % 10),
            "label": literal(group.label, 40),
        }
        metrics = [job.metrics or {} for job in group.finished]
        panels = (
            (figure, cost) for figure in sweep.figures for cost in ("train/nte", "train/seconds")
        )
        for panel, (figure, cost) in zip(scatters, panels, strict=True):
            points = [(m[cost], m[figure]) for m in metrics if m.get(figure) is not None]
            marker = MARKERS[index // 10 % len(MARKERS)]
            panel.scatter([x for x, _ in points], [y for _, y in points], marker=marker, **style)
            panel.set(xlabel=cost, ylabel=figure)
        # One seed of each group keeps the curves readable.
        history = group.finished[0].folder.read_history()
        for panel, name in ((evaluations, "train/nfe"), (tolerances, "solver/rtol")):
            panel.plot(*series(history, name), linestyle=LINES[index // 10 % len(LINES)], **style)
            panel.set(xlabel="step", ylabel=name)
    if any(len(line.get_xydata()) for line in tolerances.lines):  # type: ignore[arg-type]
        tolerances.set_yscale("log")
    for drawing, panel in ((quality, scatters[0]), (course, evaluations)):
        if len(finished) <= MAX_LEGEND:
            title = literal(", ".join(sweep.keys), 60)
            handles = panel.get_legend_handles_labels()
            drawing.legend(
                *handles, loc="outside right upper", fontsize=8, title=title, title_fontsize=8
            )
    return {"quality": quality, "training": course}
