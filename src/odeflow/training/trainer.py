"""Assemble the LightningModule and the Trainer that a run's settings describe."""

from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from pytorch_lightning.loggers import Logger
from torch.optim.swa_utils import get_ema_multi_avg_fn

from odeflow.errors import check_choice, check_positive
from odeflow.randomness import derive_seed, seeded
from odeflow.runs.assembly import build_model, family_of
from odeflow.runs.checkpoints import Config
from odeflow.runs.plugins import construct
from odeflow.training.callbacks import AdaptiveTolerance, EvaluationBudget, ExponentialTolerance
from odeflow.training.callbacks.run_state import SafeCheckpointIO, StepSeeds
from odeflow.training.classifier import ClassifierTask
from odeflow.training.density import DensityTask, Objective
from odeflow.training.devices import device_options
from odeflow.training.optimisation import Optimisation
from odeflow.training.task import Task
from odeflow.training.vae import VAETask

SCHEDULES: dict[str, Any] = {"exponential": ExponentialTolerance, "adaptive": AdaptiveTolerance}
PRECISIONS = ("32-true", "bf16-mixed")
STEPS_BETWEEN_AVERAGES = 4


class SparseAveraging(WeightAveraging):
    """An exponential average of the weights over about `steps` steps, updated every few."""

    def __init__(self, steps: int) -> None:
        decay = max(0.0, 1 - STEPS_BETWEEN_AVERAGES / steps)
        super().__init__(use_buffers=False, multi_avg_fn=get_ema_multi_avg_fn(decay))

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return step_idx is not None and step_idx % STEPS_BETWEEN_AVERAGES == 0


def build_task(config: Config, schema: dict[str, Any]) -> Task[Any]:
    with seeded(derive_seed(config["seed"])):
        model: Any = build_model(config, schema)
    shared = (Optimisation(**config["optimizer"]), config["trainer"]["patience"])
    if family_of(config) == "density":
        return DensityTask(model, *shared, Objective(**config["objective"]))
    if family_of(config) == "classifier":
        return ClassifierTask(model, *shared, config["model"]["label_smoothing"])
    return VAETask(model, *shared, config["model"]["warmup_steps"])


def build_callbacks(config: Config) -> list[Callback]:
    trainer, tolerance = config["trainer"], config.get("tolerance", {"name": "constant"})
    callbacks: list[Callback] = [StepSeeds(config["seed"])]
    if check_choice("tolerance", tolerance["name"], ["constant", *SCHEDULES]) != "constant":
        callbacks.append(construct(SCHEDULES[tolerance["name"]], tolerance))
    if trainer["max_evaluations"] is not None:
        callbacks.append(EvaluationBudget(trainer["max_evaluations"]))
    check_positive("trainer.average_steps", trainer["average_steps"], whole=True, zero=True)
    if trainer["average_steps"] > STEPS_BETWEEN_AVERAGES:
        callbacks.append(SparseAveraging(trainer["average_steps"]))
    return callbacks


def check_trainer(settings: Config) -> None:
    for key in ("max_steps", "val_check_interval", "log_every_n_steps"):
        check_positive(f"trainer.{key}", settings[key], whole=True)
    check_positive("trainer.patience", settings["patience"] or 0, whole=True, zero=True)
    check_choice("trainer.precision", settings["precision"], PRECISIONS)


def build_trainer(config: Config, callbacks: list[Callback], loggers: list[Logger]) -> Trainer:
    settings = config["trainer"]
    return Trainer(
        **device_options(config["strategy"], [SafeCheckpointIO()]),
        precision=settings["precision"],
        max_steps=settings["max_steps"],
        max_epochs=-1,
        val_check_interval=min(settings["val_check_interval"], settings["max_steps"]),
        log_every_n_steps=settings["log_every_n_steps"],
        callbacks=callbacks,
        logger=loggers or False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
