"""Open a stored run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from odeflow.models.model import Model
from odeflow.ode import Integrator, Solver, find_integrators
from odeflow.randomness import seeded
from odeflow.runs.assembly import build_model, family_of
from odeflow.runs.checkpoints import Record, read_checkpoint
from odeflow.runs.folder import RunFolder
from odeflow.runs.trained import TRAINED


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    record: Record
    weights: dict[str, torch.Tensor]
    step: int

    @classmethod
    def open(cls, path: str | Path) -> "StoredRun":
        """From a checkpoint file, or from a folder's best checkpoint (its last, if it has none)."""
        path, folder = Path(path).expanduser(), RunFolder.existing(path)
        if not path.is_file():
            path = folder.best if folder.best.exists() else folder.last
        checkpoint = read_checkpoint(path)
        stored = checkpoint["state_dict"].items()
        weights = {name.removeprefix("model."): value for name, value in stored}
        return cls(folder, Record.of(checkpoint), weights, checkpoint["global_step"])

    @property
    def is_mixture(self) -> bool:
        """Whether a mixture replaced the network, so that no figure comes from a solve."""
        return self.record.config.get("dynamics", {}).get("name") == "mixture"

    def build(self, device: str | torch.device = "cpu") -> Model:
        """The model, in evaluation mode."""
        with seeded(0):
            model = build_model(self.record.config, self.record.schema)
        model.load_state_dict(self.weights)
        for integrator in find_integrators(model):
            # `model.compile=true` was meant for training, and not for scoring ten rows.
            integrator.compilation.mode = integrator.compilation.mode and "auto"
        return model.to(device).eval()

    def training_solver(self, integrator: Integrator) -> Solver:
        """The solver at the tolerance that its schedule had reached for these weights."""
        rows = [row for row in self.folder.read_history() if row["step"] <= self.step]
        reached = next((row for row in reversed(rows) if "solver/rtol" in row), None)
        if reached is None:
            return integrator.solver
        return replace(integrator.solver, rtol=reached["solver/rtol"], atol=reached["solver/atol"])

    def trained(self, device: str | torch.device = "cpu") -> Any:
        model = self.build(device).requires_grad_(False)
        return TRAINED[family_of(self.record.config)](model, self.record)


def load(path: str | Path, device: str | torch.device = "cpu") -> Any:
    """The trained model of a run folder or checkpoint, working in the data's own units.

    A density has `log_prob`, `sample` and `distribution`; a classifier has `predict` and
    `probabilities`; a VAE has `log_prob`, `sample` and `reconstruct`.
    """
    return StoredRun.open(path).trained(device)
