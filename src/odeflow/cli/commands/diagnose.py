"""odeflow diagnose: can this model's numbers be trusted?"""

from argparse import Namespace

from odeflow.analysis.diagnosis import CHEAP_SOLVER_ERROR, Diagnosis, diagnose
from odeflow.analysis.plots.canvas import save_figures
from odeflow.analysis.plots.diagnosis import diagnosis_figure
from odeflow.cli.console import typed_path
from odeflow.cli.overrides import DATA_PATHS, parse_overrides
from odeflow.cli.stored import device, open_run
from odeflow.ode import find_integrators
from odeflow.runs.folder import write_json
from odeflow.runs.sources import reload_splits

PROBLEM_FOUND = 3


def run(options: Namespace, overrides: list[str]) -> int:
    stored = open_run(options.run, parse_overrides(overrides, DATA_PATHS, "diagnose"))
    model, rows = stored.build(device()), reload_splits(stored.record).val
    if stored.is_mixture or not (integrators := find_integrators(model)):
        print("This model solves no ODE for its figures, so no solver can have misled it.")
        return 0
    is_matched = stored.record.config["objective"]["name"] == "flow_matching"
    diagnosis = diagnose(
        model, rows, None if is_matched else stored.training_solver(integrators[0])
    )
    values = {check.name: check.value for check in diagnosis.checks}
    problems = [check.name for check in diagnosis.problems]
    write_json(stored.folder.path / "diagnosis.json", {**values, "problems": problems})
    (plot,) = save_figures({"diagnosis": diagnosis_figure(diagnosis)}, stored.folder.plots).values()
    _print(diagnosis)
    print(f"Plots: {typed_path(plot)}")
    return PROBLEM_FOUND if problems else 0


def _print(diagnosis: Diagnosis) -> None:
    for check in diagnosis.checks:
        verdict = (
            ""
            if check.limit is None
            else f"{'PROBLEM' if check.failed else 'ok'} (limit {check.limit})"
        )
        print(f"  {check.name:<54}{check.value:>10.3g}  {verdict}".rstrip())
    if cheapest := diagnosis.cheapest:
        solver = cheapest.solver
        setting = f"rtol={solver.rtol:g}" if solver.adaptive else f"steps={solver.steps}"
        print(
            f"Cheapest within {CHEAP_SOLVER_ERROR} nats: solver={solver.method} solver.{setting} "
            f"({cheapest.nfe:.0f} evaluations). It suits evaluation; training may exploit it."
        )
    if diagnosis.problems:
        print("Verdict: the solver is too coarse for this model, and what it computes is wrong.")
        print("Train again with a lower solver.rtol, more solver.steps, or tolerance=adaptive.")
    else:
        print("Verdict: no problem found.")
