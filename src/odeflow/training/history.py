"""The metrics that every run logs under the same names, and the logger that writes metrics.csv."""

import csv
import io
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from odeflow.runs.folder import RunFolder, write_text

STEP_METRICS = (
    "train/loss",
    "train/nfe",
    "train/nbe",
    "train/nte",
    "train/rejected",
    "train/seconds",
    "train/lr",
    "solver/rtol",
    "solver/atol",
    "val/loss",
    "val/nfe",
    "val/solver_gap",
)
FAMILY_METRICS = {
    "density": ("val/nll",),
    "classifier": ("val/cross_entropy", "val/accuracy"),
    "vae": ("val/neg_elbo", "val/kl"),
}


class HistoryLogger(Logger):
    """Appends one row for each step that logs. Rows after `start_step` are dropped first."""

    def __init__(self, folder: RunFolder, family: str, start_step: int = 0) -> None:
        super().__init__()
        self.folder = folder
        self.columns = ["step", *STEP_METRICS, *FAMILY_METRICS[family]]
        self._pending: dict[str, float] = {}
        rows = [row for row in folder.read_history() if row["step"] <= start_step]
        write_text(
            folder.history,
            self._format([dict(zip(self.columns, self.columns, strict=True)), *rows]),
        )

    @property
    def name(self) -> str:
        return "history"

    @property
    def version(self) -> str:
        return ""

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        if self._pending.get("step", step) != step:
            self.save()
        self._pending |= {**metrics, "step": step or 0}

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The settings are in config.yaml."""

    def finalize(self, status: str) -> None:
        self.save()

    def save(self) -> None:
        if self._pending:
            with self.folder.history.open("a") as file:
                file.write(self._format([self._pending]))
            self._pending = {}

    def _format(self, rows: list[Any]) -> str:
        text = io.StringIO()
        for row in rows:
            cells = (row.get(column, "") for column in self.columns)
            csv.writer(text, lineterminator="\n").writerow(
                cell if isinstance(cell, str) else f"{cell:.10g}" for cell in cells
            )
        return text.getvalue()
