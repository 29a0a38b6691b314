"""Parse the command line and report errors. Heavy imports wait until a command needs them."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from dotenv import load_dotenv

from odeflow import __version__
from odeflow.cli.console import configure_logging
from odeflow.errors import InputError, Interrupted, OdeflowError

TRAIN_USAGE = """\
examples:
  odeflow train                                    a density for eight Gaussians
  odeflow train data=table data.path=rows.csv      a density for your table
  odeflow train model=node data=table data.path=rows.csv data.target=species
  odeflow train model=vae data=images data.path=photos/
  odeflow train -m solver=dopri5,ah2 seed=0,1,2    a sweep

groups: model, data, dynamics, solver, eval_solver, tolerance, gradient, trace, objective,
        strategy, logger, experiment, sweep
Hydra's flags apply: `--cfg job` prints every key, and `--config-dir DIR` adds your own options.
"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("odeflow", description="Train and use neural ODEs.")
    parser.add_argument("--version", action="version", version=f"odeflow {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *paths: str, **options: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, **options)
        for path in paths:
            sub.add_argument(path.lower(), metavar=path, type=_path)
        return sub

    raw = argparse.RawDescriptionHelpFormatter
    usage = "odeflow train [-m] [KEY=VALUE ...]"
    command("train", "train a model", usage=usage, epilog=TRAIN_USAGE, formatter_class=raw)
    moved = "Add data.path=NEW if the data have moved."
    command("resume", "carry on an interrupted run", "RUN", epilog=moved)
    other_solver = f"Add solver=NAME, solver.rtol=... or solver.steps=... to change solver. {moved}"
    command("evaluate", "compute the test metrics again", "RUN", epilog=other_solver)
    unclear = (
        "For an ambiguous table add data.delimiter=, data.decimal=, data.header= or data.sheet=."
    )
    sample = command("sample", "draw new rows or images", "RUN")
    sample.add_argument("-n", type=int, help="how many (with --given: for each of its rows)")
    sample.add_argument("--given", type=_path, metavar="FILE", help="a table of contexts")
    sample.add_argument("--seed", type=int, help="make the draw repeatable")
    score = command("score", "add each row's log_prob", "RUN", "FILE", epilog=unclear)
    predict = command("predict", "add each row's predicted class", "RUN", "FILE", epilog=unclear)
    for sub in (sample, score, predict):
        sub.add_argument("-o", "--output", type=_path, required=True, metavar="FILE")
    verdict = f"Exits with status 3 if it finds a problem. {moved}"
    command("diagnose", "check whether a model's numbers can be trusted", "RUN", epilog=verdict)
    report = command("report", "tables and plots over a sweep", "SWEEP_DIR")
    limits = "the test figures between performance classes"
    report.add_argument("--classes", type=float, nargs="+", metavar="LIMIT", help=limits)
    dashboard = command("dashboard", "build the W&B workspace for these runs")
    dashboard.add_argument("--entity", help="by default, WANDB_ENTITY")
    dashboard.add_argument("--project", default="odeflow")
    dashboard.add_argument("--dry-run", action="store_true", help="print it and send nothing")
    return parser


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    options, overrides = build_parser().parse_known_args(arguments)
    load_dotenv(Path.cwd() / ".env")
    configure_logging()
    try:
        module = import_module(f"odeflow.cli.commands.{options.command}")
        return module.run(options, overrides) or 0
    except (OdeflowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as interruption:
        return interruption.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    sys.exit(run(sys.argv[1:]))


def _interrupt(number: int, _: Any) -> NoReturn:
    raise Interrupted(number)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))
