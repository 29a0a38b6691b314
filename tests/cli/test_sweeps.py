import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import INSTALLED, QUICK, ROOT, TOY, metrics, read_csv

from odeflow.analysis.dashboard import SECTIONS, STEP, build_workspace
from odeflow.cli import jobs

SWEEP = ["train", "-m", "hydra.sweep.dir=sweep", *TOY, "dynamics.hidden=[8]", "trainer.max_steps=2"]


def wandb_records(folder):
    (file,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    command = [Path(INSTALLED).with_name("wandb"), "leet", "inspect", "--json", file]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def test_a_diverged_job_is_listed_the_rest_go_on_and_a_rerun_skips_them(odeflow_command):
    grid = [*SWEEP, *QUICK, "solver.max_evaluations=2,1000", "seed=0,1"]
    result = odeflow_command(*grid)
    assert result.status == 1
    assert "2 of 4 jobs finished" in result.out
    assert [line.split()[1] for line in result.err.splitlines() if line.startswith("failed:")] == [
        "0",
        "1",
    ]
    finished = Path("sweep/3/metrics.json").stat().st_mtime_ns
    assert odeflow_command(*grid).status == 1
    assert Path("sweep/3/metrics.json").stat().st_mtime_ns == finished
    assert "other settings" in odeflow_command.refuses(*SWEEP, *QUICK, "seed=5,6")

    printed = odeflow_command.succeeds("report", "sweep").out
    failed, good = read_csv("sweep/report/report.csv")
    figures = [metrics(f"sweep/{job}")["test/nll"] for job in (2, 3)]
    assert (failed["failed"], failed["test/nll mean"], good["finished"]) == ("2", "", "2")
    assert float(good["test/nll std"]) == pytest.approx(np.std(figures))
    assert f"{np.mean(figures):.4f} ± {np.std(figures):.4f}" in printed
    assert {path.name for path in Path("sweep/report").iterdir()} == {
        "report.md",
        "report.csv",
        "quality.png",
        "training.png",
    }


def test_a_report_counts_performance_classes_and_keeps_users_text_as_text(odeflow_command):
    for job, (name, nll) in enumerate([("=a|<b>", 10.5), ("b", 10.8), ("c", 11.2)]):
        (folder := Path(f"sweep/{job}")).mkdir(parents=True)
        (folder / "job.json").write_text(json.dumps({"overrides": [f"x={name}", f"y={job // 2}"]}))
        (folder / "metrics.json").write_text(
            json.dumps({"test/nll": nll, "train/nte": 1, "train/seconds": 1})
        )
        (folder / "config.yaml").write_text("data: {name: miniboone}")
    lines = odeflow_command.succeeds("report", "sweep").out.replace(" ", "").splitlines()
    assert {"|y=0|1|1|0|", "|y=1|0|0|1|", r"|x==a\|\<b\>|1|0|0|"} <= set(lines)
    assert read_csv("sweep/report/report.csv")[0]["x"] == "'=a|<b>"


def test_each_job_has_its_own_wandb_run_which_logs_every_panels_metric(
    odeflow_command, monkeypatch
):
    monkeypatch.setenv("WANDB_API_KEY", secret := "f" * 40)
    odeflow_command(*SWEEP, "solver.max_evaluations=2,1000", "logger.log_model=true")
    failed, good = (wandb_records(f"sweep/{job}") for job in (0, 1))

    def of_kind(records, kind):
        return [record[kind] for record in records if record["type"] == kind]

    runs = [of_kind(records, "run")[0] for records in (failed, good)]
    assert [run["display_name"] for run in runs] == [
        "solver.max_evaluations=2",
        "solver.max_evaluations=1000",
    ]
    assert runs[0]["run_group"] == runs[1]["run_group"]
    assert [of_kind(records, "exit")[0].get("exit_code", 0) for records in (failed, good)] == [1, 0]
    rows = [set(row["item"]) for row in of_kind(good, "history")]
    for panel in (panel for panels in SECTIONS.values() for panel in panels):
        for name in panel.y:
            assert any({name, panel.x or STEP} <= row for row in rows), panel
    assert any(name.startswith("plots/density") for row in rows for name in row)
    assert "test/nll" in str(of_kind(good, "summary"))
    assert of_kind(good, "artifact")[0]["type"] == "model"
    assert not any(
        secret.encode() in path.read_bytes() for path in Path("sweep").rglob("*") if path.is_file()
    )


def test_the_dashboard_builds_without_the_service(odeflow_command):
    assert "train/loss against train/nte" in odeflow_command.succeeds("dashboard", "--dry-run").out
    assert "--dry-run" in odeflow_command.refuses("dashboard", "--entity", "someone")
    assert "train/nbe" in build_workspace("someone", "odeflow")._to_model().model_dump_json()


def test_under_m_a_comma_separates_paths_unless_the_whole_is_one(odeflow_command, table):
    for name in ("a (1).csv", "b.csv", "c,d.csv"):
        shutil.copy(table, name)
    for value, count in (("a (1).csv,b.csv", 2), ("c,d.csv", 1)):
        base = [
            "train",
            "-m",
            f"hydra.sweep.dir={count}",
            "data=table",
            "trainer.max_steps=1",
            *QUICK,
        ]
        assert (
            f"{count} of {count} jobs" in odeflow_command.succeeds(*base, f"data.path={value}").out
        )


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_jobs_run_in_parallel_under_a_launcher(launcher):
    command = [
        INSTALLED,
        *SWEEP,
        *QUICK,
        f"hydra/launcher={launcher}",
        "solver.max_evaluations=2,1000",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "1 of 2 jobs finished" in result.stdout) == (1, True), result.stderr
    assert metrics("sweep/1")["train/steps"] == 2


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("thesis_toy", 36),
        ("thesis_miniboone", 24),
        ("thesis_miniboone_loose", 6),
        ("thesis_power", 18),
        ("thesis_power_ah2", 6),
        ("thesis_frey", 24),
        ("slides", 6),
        ("posteriors", 4),
    ],
)
def test_each_grid_has_the_cells_of_its_tables(name, cells):
    import yaml

    grid = yaml.safe_load((ROOT / f"conf/sweep/{name}.yaml").read_text())["hydra"]["sweeper"][
        "params"
    ]
    assert (
        np.prod([len(str(values).split(",")) for key, values in grid.items() if key != "seed"])
        == cells
    )


@pytest.mark.parametrize(
    ("words", "tolerances"),
    [
        ("thesis_toy solver=ah2 study.setup=second seed=0", (1e-2, 1e-2, 1e-1)),
        ("thesis_miniboone solver=dopri5 study.setup=second seed=0", (1e-5, 1e-7, 1e-4)),
        ("thesis_power_ah2", (1e-3, 1e-5, 1e-2)),
        ("thesis_frey solver=ah2 study.setup=first seed=0", (1e-3, 1e-3, 1e-1)),
    ],
)
def test_a_grids_jobs_get_the_thesis_tolerances(odeflow_command, monkeypatch, words, tolerances):
    from odeflow.cli.plan.choices import settle_choices

    seen = []
    monkeypatch.setattr(
        jobs,
        "_run_in_sweep",
        lambda config, typed, *_: seen.append(settle_choices(config, set(map(jobs.key_of, typed)))),
    )
    odeflow_command.succeeds("train", "-m", *f"sweep={words} dynamics=squash".split())
    assert (
        seen[0]["solver"]["rtol"],
        seen[0]["solver"]["atol"],
        seen[0]["tolerance"]["start_rtol"],
    ) == tolerances
    assert (seen[0]["gradient"]["name"], seen[0]["tolerance"]["warmup_steps"]) == ("adjoint", 0)
