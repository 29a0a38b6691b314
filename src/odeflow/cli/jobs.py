"""What Hydra runs for each job, alone or in a sweep."""

import logging
import math
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from odeflow.cli.console import configure_logging, typed_path
from odeflow.cli.overrides import key_of
from odeflow.errors import InputError, OdeflowError
from odeflow.runs.folder import RunFolder, read_json, write_json

log = logging.getLogger("odeflow")


class PastHydra(BaseException):
    """Carries an error past Hydra, which would print a line of its own for any Exception."""


def run_job(composed: DictConfig) -> float:
    """Train, and return the best validation figure for Hydra's optimising sweepers."""
    configure_logging()
    hydra = HydraConfig.get()
    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
    folder, overrides = RunFolder(Path(hydra.runtime.output_dir)), list(hydra.overrides.task)
    if hydra.mode == RunMode.MULTIRUN:
        return _run_in_sweep(config, overrides, folder, Path(hydra.sweep.dir).absolute())
    from odeflow.cli.session import print_summary, start

    try:
        start(config, {key_of(override) for override in overrides}, folder)
    except (OdeflowError, OSError) as error:
        raise PastHydra(error) from None
    finally:
        with suppress(OSError):
            folder.path.rmdir()  # Hydra made it; it is still empty if nothing came of the job.
    return print_summary(folder)


def _run_in_sweep(
    config: dict[str, Any], overrides: list[str], folder: RunFolder, sweep: Path
) -> float:
    """A failure is recorded and scores infinity, so that the other jobs go on."""
    from odeflow.cli.session import carry_on, print_summary, start, writes_files

    job = {"overrides": overrides, "status": "running"}
    if folder.holds_run and (
        not folder.job.exists() or read_json(folder.job)["overrides"] != overrides
    ):
        message = f"{folder.path} holds a run with other settings: set a new hydra.sweep.dir"
        raise PastHydra(InputError(message))
    if folder.metrics.exists():
        log.info("job %s is finished already", folder.path.name)
        write_json(folder.job, job | {"status": "finished"})
        return print_summary(folder, brief=True)
    if config["logger"]["name"] == "wandb":
        config["logger"]["group"] = config["logger"]["group"] or "-".join(sweep.parts[-2:])
        config["logger"]["run_name"] = config["logger"]["run_name"] or _varying(overrides, sweep)
    log.info("job %s: %s", folder.path.name, " ".join(overrides))
    record = write_json if writes_files() else lambda *_: None
    record(folder.job, job)
    try:
        if folder.holds_run:
            carry_on(folder, {})
        else:
            start(config, {key_of(override) for override in overrides}, folder)
    except Exception as error:
        if not isinstance(error, OdeflowError):
            traceback.print_exc()
        log.warning("job %s failed: %s", folder.path.name, error)
        record(folder.job, job | {"status": "failed", "error": str(error)})
        return math.inf
    record(folder.job, job | {"status": "finished"})
    return print_summary(folder, brief=True)


def _varying(overrides: list[str], sweep: Path) -> str:
    """The job's overrides, less those that the whole sweep shares."""
    shared = OmegaConf.load(sweep / "multirun.yaml").hydra.overrides.task
    fixed = {key_of(word) for word in shared if _is_single(word)}
    return " ".join(word for word in overrides if key_of(word) not in fixed) or "single job"


def _is_single(override: str) -> bool:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    return not OverridesParser.create().parse_override(override).is_sweep_override()


class SweepVerdict(Callback):
    """Ends a sweep with a list of its failed jobs, and then with a non-zero status."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        sweep = Path(config.hydra.sweep.dir)
        jobs = {path.parent: read_json(path) for path in sorted(sweep.rglob("job.json"))}
        failed = {path: job for path, job in jobs.items() if job["status"] != "finished"}
        print(f"\n{len(jobs) - len(failed)} of {len(jobs)} jobs finished. Next:")
        print(f"  odeflow report {typed_path(sweep)}")
        for path, job in failed.items():
            cause = job.get("error", "it did not end")
            print(f"failed: {path.name} ({' '.join(job['overrides'])}): {cause}", file=sys.stderr)
        if failed:
            sys.exit(1)
