"""Choose the pictures that suit a model."""

from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from odeflow.analysis.plots.classifier import classifier_figures
from odeflow.analysis.plots.density import density_figures
from odeflow.analysis.plots.vae import vae_figures
from odeflow.data.splits import Rows
from odeflow.models.classifier import Classifier
from odeflow.models.density import DensityModel
from odeflow.models.model import Model
from odeflow.models.vae import VAE
from odeflow.ode import Solver, find_integrators, solving_with
from odeflow.randomness import seeded


def model_figures(model: Model, rows: Rows, schema: dict[str, Any]) -> dict[str, Figure]:
    """Figures of a model in evaluation mode, on held-out rows."""
    names = [column["name"] for column in schema.get("table", {}).get("columns", ())]
    with seeded(0), solving_with(model, _picture_solver(model)):
        if isinstance(model, DensityModel):
            return density_figures(model, rows, names)
        if isinstance(model, Classifier):
            classes = (
                schema["table"]["target"]["categories"] if names else schema["image"]["classes"]
            )
            return classifier_figures(model, rows, names, classes)
        return vae_figures(model, rows.x) if isinstance(model, VAE) else {}


def _picture_solver(model: Model) -> Solver:
    """The eye cannot see an error of 1e-4, and the worst row need not set the pace."""
    solver = next((part.eval_solver for part in find_integrators(model)), Solver())
    return replace(solver, rtol=max(solver.rtol, 1e-4), atol=max(solver.atol, 1e-4), norm="batch")
