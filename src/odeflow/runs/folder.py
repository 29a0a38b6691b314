"""The files of a run folder."""

import csv
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from odeflow.errors import InputError
from odeflow.files import replacing


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        """The run in a folder, or the run that a checkpoint file belongs to."""
        path = Path(path).expanduser()
        if path.is_file():
            return cls(path.parent.parent if path.parent.name == "checkpoints" else path.parent)
        if not cls(path).holds_run:
            raise InputError(f"{path} is not a run folder: it has no checkpoints/last.ckpt")
        return cls(path)

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def history(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def metrics(self) -> Path:
        """Written last of all, so a run that has it is finished."""
        return self.path / "metrics.json"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def job(self) -> Path:
        """What a sweep asked of this run, and how that ended."""
        return self.path / "job.json"

    @property
    def plots(self) -> Path:
        return self.path / "plots"

    @property
    def holds_run(self) -> bool:
        return self.last.exists() or self.best.exists()

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_history(self) -> list[dict[str, float]]:
        """The rows of metrics.csv, without their empty cells or a line that a kill cut short."""
        if not self.history.exists():
            return []
        lines = self.history.read_text().splitlines(keepends=True)
        rows = csv.DictReader(line for line in lines if line.endswith("\n"))
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, values: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so those become null."""
    plain = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in values.items()
    }
    write_text(path, json.dumps(plain, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))
