"""Train through the command, as a user would, and read the run back."""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import odeflow
from odeflow.cli.main import run
from odeflow.runs.folder import RunFolder, read_json


class Trained(NamedTuple):
    model: Any
    metrics: dict[str, float]
    wall_seconds: float


def run_quietly(arguments: Sequence[str]) -> None:
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        status = run(arguments)
    if status:
        raise RuntimeError(said.getvalue())


def train(overrides: Sequence[str], whole_command: bool = False) -> Trained:
    """`whole_command` starts a new process, with W&B and plots, so that start-up is timed too."""
    with tempfile.TemporaryDirectory() as folder:
        arguments, start = ["train", f"hydra.run.dir={folder}", *overrides], time.perf_counter()
        if whole_command:
            command = [sys.executable, "-m", "odeflow", *arguments, "logger.mode=offline"]
            subprocess.run(command, check=True, capture_output=True)
        else:
            run_quietly([*arguments, "logger=none", "trainer.plots=false"])
        seconds = time.perf_counter() - start
        metrics = read_json(RunFolder(Path(folder)).metrics)
        return Trained(odeflow.load(folder), metrics, seconds)
