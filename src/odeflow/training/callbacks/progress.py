"""Show the loss, NFE and time left."""

import logging
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from odeflow.training.callbacks.counting import EvaluationCounter
from odeflow.training.task import Task

log = logging.getLogger("odeflow")


class Progress(Callback):
    """A bar on a terminal; elsewhere, one line for each validation."""

    def __init__(self, counter: EvaluationCounter) -> None:
        self.counter = counter
        self._bar = tqdm(disable=True)
        self._validation = ""
        self._start = (0, 0.0)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start = (trainer.global_step, self.counter.summary()["train/seconds"])
        self._bar = tqdm(
            total=trainer.max_steps,
            initial=trainer.global_step,
            disable=None if trainer.is_global_zero else True,
            bar_format="{percentage:3.0f}%|{bar:20}| step {n}/{total}, {remaining} left{postfix}",
            smoothing=0.05,
        )

    def on_train_batch_end(self, *_: Any) -> None:
        if not self._bar.disable:
            self._bar.set_postfix_str(self._status(), refresh=False)
            self._bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Task)
        name = f"val/{pl_module.model.figure}"
        self._validation = f", {name} {trainer.callback_metrics[name]:.4f}"
        step, seconds = trainer.global_step, self.counter.summary()["train/seconds"]
        if self._bar.disable:
            pace = (seconds - self._start[1]) / max(step - self._start[0], 1)
            left = tqdm.format_interval(pace * (trainer.max_steps - step))
            log.info("step %d/%d, %s left, %s", step, trainer.max_steps, left, self._status())

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()

    def _status(self) -> str:
        loss, nfe = (self.counter.latest.get(f"train/{name}", 0.0) for name in ("loss", "nfe"))
        return f"loss {loss:.4f}, NFE {nfe:.0f}{self._validation}"
