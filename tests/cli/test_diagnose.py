import json
import shutil
from pathlib import Path

import pytest
from support import TOY, metrics, read_csv, train


@pytest.mark.parametrize("family", ["density_run", "classifier_run", "vae_run"])
def test_a_default_run_passes(odeflow_command, request, family):
    run = Path(shutil.copytree(request.getfixturevalue(family), "run"))
    assert "Cheapest within 0.01" in odeflow_command.succeeds("diagnose", run).out
    assert (run / "plots/diagnosis.png").exists()


def test_a_flow_that_cheats_its_solver_is_reported_truly_warned_about_and_caught(
    odeflow_command, capsys
):
    coarse = ["solver=euler", "solver.steps=2", "dynamics.hidden=[32,32]", "eval_solver.rtol=1e-4"]
    run = train("run", *TOY, *coarse, "data.batch_size=128", steps=400)
    assert "flatters the loss" in capsys.readouterr().err
    # No density can do better than the entropy, 2.83, yet the training loss does.
    assert float(read_csv(run / "metrics.csv")[-1]["train/loss"]) < 2.5 < metrics(run)["test/nll"]
    assert odeflow_command("diagnose", run).status == 3
    problems = " ".join(json.loads((run / "diagnosis.json").read_text())["problems"])
    assert all(word in problems for word in ("training solver", "log-determinant", "mass"))
