"""Choose the pictures that suit a model."""

from typing import Any

from matplotlib.figure import Figure

from odeflow.analysis.plots.density import density_figures
from odeflow.data.splits import Rows
from odeflow.models.density import DensityModel
from odeflow.models.model import Model
from odeflow.randomness import seeded


def model_figures(model: Model, rows: Rows, schema: dict[str, Any]) -> dict[str, Figure]:
    """Figures of a model in evaluation mode, on held-out rows."""
    names = [column["name"] for column in schema.get("table", {}).get("columns", ())]
    with seeded(0):
        if isinstance(model, DensityModel):
            return density_figures(model, rows, names)
    return {}
