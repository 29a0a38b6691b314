import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import metrics, read_csv, train

import odeflow
from odeflow.runs.loading import StoredRun
from odeflow.training import mixture_trial

SPREAD, CLUSTERS = 0.05, 12


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLUSTERS, 3))
    rows = centres[rng.integers(CLUSTERS, size=7_000)] + SPREAD * rng.normal(size=(7_000, 3))
    path = tmp_path_factory.mktemp("clusters") / "clusters.csv"
    np.savetxt(path, rows, "%.3f", ",", header="a,b,c", comments="")
    return ["data=table", f"data.path={path}"], centres


@pytest.fixture(scope="module")
def won(clusters, tmp_path_factory):
    return train(tmp_path_factory.mktemp("won") / "run", *clusters[0], steps=20)


def field_name(run):
    return StoredRun.open(run).record.config["dynamics"]["name"]


def test_by_default_a_table_of_thin_clusters_gets_their_density(won, clusters, odeflow_command):
    entropy = np.log(CLUSTERS) + 1.5 * np.log(2 * np.pi * np.e * SPREAD**2)
    assert field_name(won) == "mixture"
    assert metrics(won)["test/nll"] == pytest.approx(entropy, abs=0.5)
    assert metrics(won)["val/nll"] == pytest.approx(entropy, abs=0.5)
    odeflow_command.succeeds("sample", won, "-n", 500, "-o", "new.csv")
    rows = np.array([[float(value) for value in row.values()] for row in read_csv("new.csv")])
    distances = np.linalg.norm(rows[:, None] - clusters[1], axis=2).min(1)
    assert np.quantile(distances, 0.9) < 5 * SPREAD


def test_the_stored_mixture_is_still_a_flow_with_the_same_density(won, clusters):
    model, x = odeflow.load(won).model, torch.tensor(clusters[1])
    z = model.to_flow(x, None).z
    torch.testing.assert_close(model.flow.log_prob(z), model.mixture.log_prob(z), atol=1e-3, rtol=0)


def test_the_network_stays_in_the_last_checkpoint(won):
    assert field_name(won / "checkpoints" / "last.ckpt") == "residual"


def test_a_run_stopped_after_the_trial_resumes_to_the_same_figures(won, odeflow_command):
    shutil.copytree(won, "run", ignore=shutil.ignore_patterns("metrics.json"))
    odeflow_command.succeeds("resume", "run")
    for figure in ("val/nll", "test/nll"):
        assert metrics("run")[figure] == pytest.approx(metrics(won)[figure])


def test_evaluate_repeats_the_figure_and_refuses_a_solver(won, odeflow_command):
    assert f"{metrics(won)['test/nll']:.4f}" in odeflow_command.succeeds("evaluate", won).out
    assert "needs no solve" in odeflow_command.refuses("evaluate", won, "solver=rk4")
    sample = ["sample", won, "-n", 1, "-o", "new.csv", "eval_solver=rk4"]
    assert "needs no solve" in odeflow_command.refuses(*sample)
    assert "solves no ODE" in odeflow_command.succeeds("diagnose", won).out


def test_the_metrics_and_a_report_say_that_the_network_lost(won, odeflow_command):
    assert metrics(won)["val/network_nll"] > metrics(won)["val/nll"]
    shutil.copytree(won, "sweep/0")
    Path("sweep/0/job.json").write_text('{"overrides": []}')
    assert "mixture in place" in odeflow_command.succeeds("report", "sweep").out


def test_a_copied_integer_column_does_not_flatter_the_mixture():
    rng = np.random.default_rng(0)
    counts = rng.poisson(4, 2_000)
    np.save("rows.npy", rows := np.column_stack([counts, counts, rng.normal(size=2_000)]))
    run = train("run", "data=table", "data.path=rows.npy", "model.try_mixture=true")
    model, x = odeflow.load(run).model, torch.tensor(rows[:100])
    z, _, log_jacobian = model.to_flow(x.repeat(500, 1), None)
    by_chance = (model.mixture.log_prob(z) + log_jacobian).view(500, -1).exp().mean(0).log()
    assert abs((model.log_prob(x) - by_chance).mean()) < 0.03


def test_a_field_chosen_in_a_preset_is_not_replaced(clusters):
    Path("own/experiment").mkdir(parents=True)
    preset = "# @package _global_\ndefaults:\n  - override /dynamics: concat\n"
    Path("own/experiment/mine.yaml").write_text(preset)
    run = train("run", *clusters[0], "experiment=mine", "--config-dir", "own")
    assert field_name(run) == "concat"


def test_the_network_is_kept_on_a_smooth_table():
    np.save("normal.npy", np.random.default_rng(0).normal(size=(1_500, 6)))
    run = train("run", "data=table", "data.path=normal.npy", "model.try_mixture=true")
    assert field_name(run) == "residual"


@pytest.mark.parametrize(
    "choice",
    ["dynamics=residual", "eval_solver=dopri5", "optimizer.lr=1e-3", "model.try_mixture=false"],
)
def test_a_chosen_field_or_solver_is_not_replaced(clusters, choice, monkeypatch):
    monkeypatch.delattr(mixture_trial, "fit_mixture")
    assert field_name(train("run", *clusters[0], choice)) == "residual"


def test_asking_for_it_where_it_cannot_apply_is_refused(clusters, odeflow_command):
    arguments = [*clusters[0], "data.context=[a]", "model.try_mixture=true"]
    assert "no context" in odeflow_command.refuses("train", *arguments)
