"""Start or carry on one run, on however many processes its strategy asks for."""

import logging
import secrets
from functools import partial
from typing import Any

from odeflow.cli.console import configure_logging, print_metrics, quieten_lightning, typed_path
from odeflow.cli.overrides import with_overrides
from odeflow.cli.plan.choices import settle_choices
from odeflow.cli.plan.sizes import settle_sizes
from odeflow.data.splits import Splits
from odeflow.errors import InputError, Interrupted
from odeflow.runs.checkpoints import Config, Record, read_checkpoint
from odeflow.runs.folder import RunFolder, read_json
from odeflow.runs.sources import load_splits, reload_splits
from odeflow.training.devices import accelerator, is_distributed, launched_rank, local_processes
from odeflow.training.ranks import run_on_ranks
from odeflow.training.run import Run, refuse_if_taken

log = logging.getLogger("odeflow")


def writes_files() -> bool:
    return not launched_rank()


def start(composed: Config, typed: set[str], folder: RunFolder) -> None:
    config = settle_choices(composed, typed)
    accelerator(config["strategy"])
    if writes_files():
        refuse_if_taken(folder)
    splits = load_splits(config)
    for note in splits.notes:
        log.info("%s", note)
    counts = (len(rows.x) for rows in (splits.train, splits.val, splits.test))
    log.info("examples: {:,} training, {:,} validation, {:,} test".format(*counts))
    config = settle_sizes(config, splits)
    if config["logger"]["name"] == "wandb":
        config["logger"]["id"] = secrets.token_hex(4)
    _execute(Record(config, splits.schema, splits.checksums()), splits, folder, resume=False)


def carry_on(folder: RunFolder, overrides: dict[str, Any]) -> None:
    if not folder.last.exists():
        raise InputError(f"{folder.path} has no checkpoints/last.ckpt to resume from")
    checkpoint = read_checkpoint(folder.last)
    record = with_overrides(Record.of(checkpoint), overrides)
    splits = reload_splits(record)
    log.info("resuming from step %d", checkpoint["global_step"])
    _execute(record, splits, folder, resume=True)


def print_summary(folder: RunFolder, brief: bool = False) -> float:
    """Print a finished run's figures and what to type next; return its validation figure."""
    if not writes_files():
        return 0.0
    metrics, run = read_json(folder.metrics), typed_path(folder.path)
    headline = {name: value for name, value in metrics.items() if name.startswith("test/")}
    if brief:
        name = next(iter(headline))
        print(f"{run}: {name} {headline[name]}")
    else:
        print(f"\nFinished: {run}")
        print_metrics(headline | {name: value for name, value in metrics.items() if value})
        print("Next:")
        if "test/accuracy" in metrics:
            print(f"  odeflow predict {run} FILE -o predicted.csv")
        else:
            print(f"  odeflow sample {run} {_sample_arguments(folder, metrics)}")
            print(f"  odeflow score {run} FILE -o scored.csv")
    return next(value for name, value in metrics.items() if name.startswith("val/"))


def _sample_arguments(folder: RunFolder, metrics: dict[str, Any]) -> str:
    if "test/neg_elbo" in metrics:
        return "-n 64 -o new.png"
    is_conditional = Record.of(read_checkpoint(folder.best)).schema["table"]["context"]
    return "--given FILE -o new.csv" if is_conditional else "-n 1000 -o new.csv"


def _execute(record: Record, splits: Splits, folder: RunFolder, resume: bool) -> None:
    quieten_lightning()
    run, strategy = Run(record, splits, folder), record.config["strategy"]
    if launched_rank() is not None and not is_distributed(strategy):
        raise InputError("this is one of several processes: add strategy=ddp or strategy=ddp_cpu")
    try:
        if is_distributed(strategy) and launched_rank() is None:
            run_on_ranks(partial(_execute_rank, record, folder, resume), local_processes(strategy))
        else:
            run.execute(resume)
    except Interrupted:
        if folder.holds_run:
            log.info("interrupted. To carry on: odeflow resume %s", typed_path(folder.path))
        raise


def _execute_rank(record: Record, folder: RunFolder, resume: bool) -> None:
    configure_logging()
    quieten_lightning()
    Run(record, reload_splits(record), folder).execute(resume)
