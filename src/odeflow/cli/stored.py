"""What the commands that read a finished run share."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch

from odeflow.cli.overrides import DATA_PATHS, parse_overrides, with_overrides
from odeflow.data.tables.layout import Format
from odeflow.errors import InputError
from odeflow.runs.assembly import family_of
from odeflow.runs.loading import StoredRun

FORMAT_KEYS = tuple(f"data.{field.name}" for field in fields(Format))


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def open_run(path: Path, values: dict[str, Any]) -> StoredRun:
    run = StoredRun.open(path)
    if run.is_mixture and any(key.startswith("eval_solver") for key in values):
        raise InputError("a solver does not apply to this run, whose mixture needs no solve")
    return replace(run, record=with_overrides(run.record, values))


def open_for_files(
    path: Path, overrides: Sequence[str], command: str, families: Sequence[str]
) -> tuple[StoredRun, Format]:
    """A run that is to read or write a user's file, and what the user says about that file."""
    values = parse_overrides(overrides, [*FORMAT_KEYS, "eval_solver", "model.samples"], command)
    said = {key.removeprefix("data."): values.pop(key) for key in FORMAT_KEYS if key in values}
    run = open_run(path, values)
    if (family := family_of(run.record.config)) not in families:
        instead = "predict" if family == "classifier" else "score or sample"
        raise InputError(f"{command} does not apply to a {family} run: use odeflow {instead}")
    return run, Format(**{"missing": run.record.config["data"].get("missing", ()), **said})


def protect_inputs(output: Path, run: StoredRun, *inputs: Path | None) -> None:
    """Refuse an output that is an input, the run's data or one of the run's own files."""
    folder, data = run.folder, run.record.config["data"]
    own = (folder.best, folder.last, folder.history, folder.metrics, folder.config, folder.job)
    trained_on = [data.get(key.removeprefix("data.")) for key in DATA_PATHS]
    for path in map(Path, filter(None, [*inputs, *own, *trained_on])):
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(
                f"the output {output} would overwrite {path.name}: choose another name"
            )
