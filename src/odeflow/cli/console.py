"""What the commands say: notes and warnings on standard error, results on standard output."""

import logging
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def configure_logging() -> None:
    """Safe to call again, as each process of a sweep or a DDP run must."""
    log = logging.getLogger("odeflow")
    log.handlers, log.propagate = [_Console()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def quieten_lightning() -> None:
    """Lightning sets its own levels on import, so this comes after that."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)


def typed_path(path: Path) -> str:
    """A path as one would type it here."""
    path = path.absolute()
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def print_metrics(metrics: Mapping[str, float | None]) -> None:
    for name, value in metrics.items():
        is_whole = value is not None and float(value).is_integer() and name != "test/accuracy"
        text = "not finite" if value is None else f"{value:,.0f}" if is_whole else f"{value:,.4f}"
        print(f"  {name:<24}{text:>14}")
