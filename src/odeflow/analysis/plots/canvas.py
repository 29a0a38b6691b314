"""Make and save figures without pyplot, so that no window or global state is involved."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from odeflow.files import replacing

BLUE, ORANGE = "#1f6fb2", "#e07b1a"


def canvas(
    rows: int,
    columns: int,
    size: tuple[float, float] = (4.0, 3.4),
    layout: Literal["constrained", "tight"] = "constrained",
) -> tuple[Figure, list[Axes]]:
    figure = Figure((size[0] * columns, size[1] * rows), layout=layout)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def scatter(axes: Axes, points: Any, size: float, **style: Any) -> None:
    """The first two columns of an array or tensor."""
    across, up = (np.array(points[:, axis].tolist()) for axis in (0, 1))
    axes.scatter(across, up, size, linewidths=0, **style)


def literal(text: object, limit: int = 24) -> str:
    """A user's name as a label: shortened, and never read as a formula."""
    text = str(text)
    return (text if len(text) <= limit else text[: limit - 1] + "…").replace("$", r"\$")


def name_axes(axes: Axes, title: str, names: Iterable[str]) -> None:
    axes.set(title=title, **dict(zip(("xlabel", "ylabel"), map(literal, names), strict=False)))


def save_figures(figures: Mapping[str, Figure], folder: Path) -> dict[str, Path]:
    paths = {name: folder / f"{name}.png" for name in figures}
    for name, figure in figures.items():
        with replacing(paths[name]) as partial:
            figure.savefig(partial, format="png", dpi=100)
    return paths
