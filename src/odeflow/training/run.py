"""One training run, from resolved settings to a finished folder."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
import torch
from pytorch_lightning.loggers import Logger, WandbLogger

from odeflow.analysis.evaluation import measure_test_set
from odeflow.data.images.augmentation import Augmentation
from odeflow.data.module import DataModule
from odeflow.data.splits import Splits
from odeflow.errors import InputError
from odeflow.models.model import Model
from odeflow.runs.assembly import family_of
from odeflow.runs.checkpoints import Record, read_checkpoint
from odeflow.runs.folder import RunFolder, write_json
from odeflow.runs.loading import StoredRun
from odeflow.training.callbacks import EvaluationCounter
from odeflow.training.callbacks.progress import Progress
from odeflow.training.callbacks.run_state import RunCheckpoints
from odeflow.training.devices import accelerator, launched_rank
from odeflow.training.history import HistoryLogger
from odeflow.training.mixture_trial import try_mixture
from odeflow.training.task import Task, TrainingError
from odeflow.training.tracking import publish, tracked
from odeflow.training.trainer import build_callbacks, build_task, build_trainer, check_trainer

log = logging.getLogger("odeflow")


class Run:
    """Building one checks every setting and touches no file; `execute` does the work."""

    def __init__(self, record: Record, splits: Splits, folder: RunFolder) -> None:
        self.record, self.splits, self.folder = record, splits, folder
        self.config = config = record.config
        settings = config["trainer"]
        check_trainer(settings)
        self.device = accelerator(config["strategy"])
        self.task: Task[Any] = build_task(config, record.schema)
        self.callbacks = build_callbacks(config)
        self.counter = EvaluationCounter()
        data = config["data"]
        self.data = DataModule(
            splits,
            data["batch_size"],
            config["seed"],
            settings["val_rows"],
            epoch_steps=settings["max_steps"],
            augmentation=Augmentation(data.get("crop", 0), data.get("flip", False)),
        )

    def execute(self, resume: bool) -> None:
        """Train, test and plot. Under DDP every rank calls this, and only rank 0 writes."""
        checkpoint = read_checkpoint(self.folder.last) if resume else None
        if checkpoint is None:
            self.task.model.fit(*self.splits.train)
        with ExitStack() as stack:
            stack.enter_context(_threads(self.config["trainer"]["threads"]))
            if launched_rank():
                self._fit(checkpoint, [])
                return
            stack.enter_context(_exclusive(self.folder, resume))
            tracker = stack.enter_context(tracked(self.config, self.folder))
            self.folder.write_config(self.config)
            step = checkpoint["global_step"] if checkpoint else 0
            history = HistoryLogger(self.folder, family_of(self.config), step)
            self._fit(checkpoint, [history, *filter(None, [tracker])])
            self._conclude(tracker)

    def _fit(self, checkpoint: dict[str, Any] | None, loggers: list[Logger]) -> None:
        if checkpoint and checkpoint["finished"]:
            self.counter.load_state_dict(checkpoint["callbacks"][self.counter.state_key])
            self.task.on_load_checkpoint(checkpoint)
            return
        last = [self.counter, Progress(self.counter), RunCheckpoints(self.folder, self.record)]
        with warnings.catch_warnings():
            # Both concern loaders that cannot resume or prefetch; ours needs neither warning.
            warnings.filterwarnings("ignore", ".*(resuming from a checkpoint|training batches).*")
            warnings.filterwarnings("ignore", ".*(GPU available but not used|LeafSpec).*")
            trainer = build_trainer(self.config, [*self.callbacks, *last], loggers)
            trainer.fit(self.task, self.data, ckpt_path=self.folder.last if checkpoint else None)

    def _conclude(self, tracker: WandbLogger | None) -> None:
        progress = self.task.progress
        if not self.folder.best.exists():
            raise TrainingError("no validation gave a finite figure: lower optimizer.lr")
        if progress.skipped >= self.counter.totals["steps"]:
            raise TrainingError("every batch failed; the warnings above give the cause")
        summary = self.counter.summary() | {"train/skipped": progress.skipped}
        summary[f"val/{self.task.model.figure}"] = progress.best
        if self.config["model"].get("try_mixture"):
            rows, start = (self.splits.train.x, self.data.validation_rows().x), time.perf_counter()
            summary |= try_mixture(self.folder.best, *rows, progress.best, self.config["seed"])
            summary["train/seconds"] += time.perf_counter() - start
        stored = StoredRun.open(self.folder.best)
        model = stored.build(self.device)
        tested = "the mixture" if stored.is_mixture else f"the weights of step {progress.best_step}"
        log.info("testing %s", tested)
        metrics = measure_test_set(model, self.splits.test) | summary
        metrics["parameters"] = sum(weight.numel() for weight in model.parameters())
        plots = self._plot(model) if self.config["trainer"]["plots"] else {}
        if tracker:
            artifact = self.folder.best if self.config["logger"]["log_model"] else None
            publish(tracker, metrics, plots, artifact)
        write_json(self.folder.metrics, metrics)

    def _plot(self, model: Model) -> dict[str, Path]:
        from odeflow.analysis.plots.canvas import save_figures
        from odeflow.analysis.plots.curves import training_curves
        from odeflow.analysis.plots.gallery import model_figures

        # A few dozen validation rows show no shape, so a small table's training rows are drawn.
        is_small_table = family_of(self.config) == "density" and len(self.splits.val.x) < 500
        rows = self.splits.train if is_small_table else self.splits.val
        figures = {"training": training_curves(self.folder.read_history(), model.figure)}
        figures |= model_figures(model, rows, self.record.schema)
        return save_figures(figures, self.folder.plots)


def refuse_if_taken(folder: RunFolder) -> None:
    if folder.holds_run:
        raise InputError(
            f"{folder.path} already holds a run: choose another hydra.run.dir, "
            "or carry it on with `odeflow resume`"
        )


@contextmanager
def _exclusive(folder: RunFolder, resume: bool) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder.path / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is training in {folder.path}") from None
    with lock:
        if not resume:
            refuse_if_taken(folder)
        for leftover in folder.path.rglob(".*.partial"):
            leftover.unlink()
        yield


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
