"""Checkpoints, signals and per-step seeds: what makes a run safe to interrupt and resume."""

import signal
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import CheckpointIO

from odeflow.errors import Interrupted
from odeflow.randomness import derive_seed, reseed
from odeflow.runs.checkpoints import Record, read_checkpoint, write_checkpoint
from odeflow.runs.folder import RunFolder
from odeflow.training.task import Task

SECONDS_BETWEEN_SAVES = 60.0


class SafeCheckpointIO(CheckpointIO):
    """Lightning writes elsewhere and then copies, so a kill can destroy the previous file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


class StepSeeds(Callback):
    """Makes each step's noise a function of the seed, the step and the rank."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        reseed(derive_seed(self.seed, trainer.global_step, trainer.global_rank))


class RunCheckpoints(Callback):
    """Keeps best.ckpt and last.ckpt. On SIGTERM or Ctrl-C it finishes the step, saves and raises.

    It must come after every callback whose state it saves.
    """

    def __init__(self, folder: RunFolder, record: Record) -> None:
        self.folder, self.record = folder, record
        self._signal = 0
        self._handlers: dict[int, Any] = {}
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._handlers = {n: signal.signal(n, self._note) for n in (signal.SIGINT, signal.SIGTERM)}
        if trainer.global_step == 0:
            self._save_last(trainer)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step >= trainer.max_steps:
            trainer.should_stop = True  # Lightning then validates, whatever the interval.
        if trainer.should_stop or trainer.global_step % (trainer.val_check_batch or 1) == 0:
            return  # The validation that follows saves.
        is_due = time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES
        if trainer.strategy.reduce_boolean_decision(is_due or bool(self._signal), all=False):
            self._save_last(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Task)
        if pl_module.progress.best_step == trainer.global_step:
            trainer.save_checkpoint(self.folder.best, weights_only=False)
        self._save_last(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        self.record.add_to(checkpoint)
        checkpoint["finished"] = trainer.should_stop

    def on_train_end(self, *_: Any) -> None:
        self._restore_handlers()

    def on_exception(self, *_: Any) -> None:
        self._restore_handlers()

    def _save_last(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        self._saved_at = time.monotonic()
        if trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False):
            raise Interrupted(self._signal or signal.SIGTERM)

    def _note(self, number: int, _: Any) -> None:
        if self._signal == number == signal.SIGINT:
            raise Interrupted(number)  # A second Ctrl-C will not wait for the step.
        self._signal = self._signal or number

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
