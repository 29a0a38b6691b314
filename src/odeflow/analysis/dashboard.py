"""The W&B workspace for odeflow's runs."""

from typing import Any, NamedTuple

from odeflow.errors import import_extra

STEP = "trainer/global_step"


class Panel(NamedTuple):
    """Lines of `y` against `x`; or, with no `x`, bars of their final values for each solver."""

    title: str
    y: tuple[str, ...]
    x: str | None = STEP
    log_y: bool = False


SECTIONS = {
    "Function evaluations": [
        Panel("NFE and NBE per step", ("train/nfe", "train/nbe")),
        Panel("Rejected steps", ("train/rejected",)),
        Panel("NFE per validation solve", ("val/nfe",)),
    ],
    "Tolerance": [
        Panel("Training tolerance", ("solver/rtol", "solver/atol"), log_y=True),
        Panel("Tight loss less the training solver's", ("val/solver_gap",)),
    ],
    "Loss": [
        Panel("Loss", ("train/loss", "val/loss")),
        Panel("Loss against NTE", ("train/loss",), "train/nte"),
        Panel("Loss against time", ("train/loss",), "train/seconds"),
    ],
    "Solver comparison": [
        Panel("Validation loss", ("val/loss",), None),
        Panel("NTE", ("train/nte",), None),
        Panel("Seconds", ("train/seconds",), None),
    ],
}


def build_workspace(entity: str, project: str) -> Any:
    """A `wandb_workspaces` Workspace. Nothing is sent until its `save` is called."""
    workspaces = import_extra("wandb_workspaces.workspaces", "dashboard", "odeflow dashboard")
    reports = import_extra("wandb_workspaces.reports.v2", "dashboard", "odeflow dashboard")

    def build(panel: Panel) -> Any:
        if panel.x is None:
            by_solver = reports.Config("solver.method")
            return reports.BarPlot(title=panel.title, metrics=list(panel.y), groupby=by_solver)
        return reports.LinePlot(title=panel.title, x=panel.x, y=list(panel.y), log_y=panel.log_y)

    sections = [
        workspaces.Section(name=name, panels=[build(panel) for panel in panels], is_open=True)
        for name, panels in SECTIONS.items()
    ]
    return workspaces.Workspace(name="odeflow", entity=entity, project=project, sections=sections)
