"""Draw a model during and after training."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from odeflow.errors import InputError
from odeflow.flows.cnf import CNF
from odeflow.ode import find_integrators

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[[LightningModule, Any], Mapping[str, "Figure"]]


class Plots(Callback):
    """Saves figures to `folder`, and logs them to every logger that takes images.

    Args:
        draw: Takes the module, in evaluation mode, and the latest training batch. By default it
            draws an odeflow model's own figures, or else the trajectories and density of a CNF.
        every_n_steps: Also draw this often, and not only when training ends.
    """

    def __init__(
        self, folder: str | Path, draw: Draw | None = None, every_n_steps: int | None = None
    ) -> None:
        self.folder, self.draw, self.every_n_steps = Path(folder), draw or _draw, every_n_steps
        self._batch: Any = None

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._batch = batch
        if self.every_n_steps and trainer.global_step % self.every_n_steps == 0:
            self._publish(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._publish(trainer, pl_module)

    @torch.no_grad()
    def _publish(self, trainer: Trainer, pl_module: LightningModule) -> None:
        from odeflow.analysis.plots.canvas import save_figures

        if not trainer.is_global_zero or self._batch is None:
            return
        modes = {module: module.training for module in pl_module.modules()}
        try:
            paths = save_figures(self.draw(pl_module.eval(), self._batch), self.folder)
        finally:
            for module, training in modes.items():
                module.training = training
        for logger in trainer.loggers:
            if hasattr(logger, "log_image"):
                for name, path in paths.items():
                    logger.log_image(f"plots/{name}", [str(path)], step=trainer.global_step)


def _draw(pl_module: LightningModule, batch: Any) -> Mapping[str, "Figure"]:
    from odeflow.analysis.plots.density import density_map, trajectories
    from odeflow.analysis.plots.gallery import model_figures
    from odeflow.training.task import Task

    splits = getattr(getattr(pl_module.trainer, "datamodule", None), "splits", None)
    if isinstance(pl_module, Task) and splits:
        return model_figures(pl_module.model, splits.val, splits.schema)
    flow = next((part for part in find_integrators(pl_module) if isinstance(part, CNF)), None)
    x = batch if isinstance(batch, torch.Tensor) else batch[0]
    if flow is None or x.shape[1] < 2:
        raise InputError("Plots found no CNF of two or more dimensions: give it a draw function")
    figures = {"trajectories": trajectories(flow, x[:300])}
    if x.shape[1] == 2:
        figures["density"] = density_map(flow.log_prob, x, ["x1", "x2"])
    return figures
