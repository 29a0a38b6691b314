"""One W&B run for each odeflow run, closed with its true status."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from odeflow.analysis.dashboard import STEP
from odeflow.errors import InputError, Interrupted
from odeflow.runs.checkpoints import Config
from odeflow.runs.folder import RunFolder


@contextmanager
def tracked(config: Config, folder: RunFolder) -> Iterator[WandbLogger | None]:
    """Online only if an API key is at hand, so that it never prompts."""
    settings = config["logger"]
    if settings["name"] == "none":
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    mode: Any = (
        settings["mode"]
        or os.environ.get("WANDB_MODE")
        or ("online" if has_api_key() else "offline")
    )
    try:
        run = wandb.init(
            **{key: settings[key] for key in ("project", "entity", "group", "tags", "id")},
            name=settings["run_name"],
            dir=folder.path,
            config=config,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=mode != "online", disable_git=True),
        )
    except (wandb.Error, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"W&B did not start ({cause}): fix that, or add logger=none") from None
    run.define_metric(STEP)
    run.define_metric("*", step_metric=STEP)
    status = 1
    try:
        yield WandbLogger(experiment=run)
        status = 0
    except Interrupted as interruption:
        status = interruption.exit_status
        raise
    finally:
        run.finish(exit_code=status)


def publish(
    logger: WandbLogger, metrics: dict[str, float], plots: dict[str, Path], model: Path | None
) -> None:
    """Send the final figures, the pictures and, if given, the model."""
    for name, path in plots.items():
        logger.log_image(f"plots/{name}", [str(path)], step=int(metrics["train/steps"]))
    run = logger.experiment
    run.summary.update(metrics)
    if model is not None:
        run.log_artifact(model, name=f"model-{run.id}", type="model")


def has_api_key() -> bool:
    from requests.utils import get_netrc_auth

    host = os.environ.get("WANDB_BASE_URL") or "https://api.wandb.ai"
    return bool(os.environ.get("WANDB_API_KEY") or get_netrc_auth(host))
