"""odeflow evaluate: the test metrics again, in a file of their own."""

import re
from argparse import Namespace
from itertools import count

from odeflow.analysis.evaluation import measure_test_set
from odeflow.cli.console import print_metrics, typed_path
from odeflow.cli.overrides import DATA_PATHS, parse_overrides
from odeflow.cli.stored import device, open_run
from odeflow.errors import InputError
from odeflow.ode import Solver
from odeflow.runs.folder import write_json
from odeflow.runs.sources import reload_splits

KEYS = (*DATA_PATHS, "solver", "eval_solver", "model.samples", "model.offsets")


def run(options: Namespace, overrides: list[str]) -> None:
    # Nothing trains here, so `solver` can only mean the one that evaluates.
    typed = parse_overrides(overrides, KEYS, "evaluate")
    values = {re.sub("^solver", "eval_solver", key): value for key, value in typed.items()}
    stored = open_run(options.run, values)
    if "eval_solver" in stored.record.config:
        method = stored.record.config["eval_solver"]["method"]
        for key in ("steps",) if Solver(method).adaptive else ("rtol", "atol"):
            if f"eval_solver.{key}" in values:
                raise InputError(f"{key} does not apply to solver={method}")
    model = stored.build(device())
    metrics = measure_test_set(model, reload_splits(stored.record).test)
    names = (stored.folder.path / "evaluations" / f"{number}.json" for number in count(1))
    path = next(name for name in names if not name.exists())
    write_json(path, {**metrics, "overrides": overrides})
    print_metrics(metrics)
    print(f"Written to {typed_path(path)}")
