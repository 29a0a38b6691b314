"""A run's loss, validation figure, evaluations and tolerance over training."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from odeflow.analysis.plots.canvas import canvas

History = Sequence[dict[str, float]]


def series(history: History, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which a metric was logged with a finite value, and those values."""
    points = [(row["step"], row[name]) for row in history if np.isfinite(row.get(name, np.nan))]
    steps, values = np.array(points).reshape(-1, 2).T
    return steps, values


def training_curves(history: History, figure_name: str) -> Figure:
    panels = {
        "Training loss": ["train/loss"],
        "Validation (nats)": [f"val/{figure_name}"],
        "Evaluations per solve or step": ["train/nfe", "train/nbe", "val/nfe"],
        "Tolerance": ["solver/rtol"],
    }
    shown = {
        title: drawn
        for title, names in panels.items()
        if (drawn := [name for name in names if series(history, name)[1].any()])
    }
    figure, axes = canvas(1, max(len(shown), 1))
    for panel, (title, names) in zip(axes, shown.items(), strict=False):
        for name in names:
            steps, values = series(history, name)
            panel.plot(steps, values, marker="o" if len(steps) < 30 else "", ms=3, label=name)
        panel.set(title=title, xlabel="step", yscale="log" if title == "Tolerance" else "linear")
        panel.grid(alpha=0.3)
        panel.legend()
    return figure
