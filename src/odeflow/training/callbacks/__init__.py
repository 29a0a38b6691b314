"""Callbacks for any LightningModule that holds an `odeflow.CNF` or another `Integrator`."""

from odeflow.training.callbacks.counting import EvaluationBudget, EvaluationCounter
from odeflow.training.callbacks.plots import Plots
from odeflow.training.callbacks.tolerance import AdaptiveTolerance, ExponentialTolerance

__all__ = [
    "AdaptiveTolerance",
    "EvaluationBudget",
    "EvaluationCounter",
    "ExponentialTolerance",
    "Plots",
]
