"""evaluate, sample, score, predict and odeflow.load, from the run folder alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import make_table, metrics, read_csv, train

import odeflow
from odeflow.runs.loading import StoredRun
from odeflow.runs.sources import reload_splits


def test_a_run_folder_holds_what_the_design_says(density_run, classifier_run, vae_run):
    shared = {"train/nfe", "train/nbe", "train/nte", "train/steps", "train/seconds", "parameters"}
    expected = {
        density_run: ("test/nll", {"samples", "pairs"}),
        classifier_run: ("test/accuracy", {"confusion", "features"}),
        vae_run: ("test/neg_elbo", {"reconstructions", "samples", "interpolations"}),
    }
    for folder, (figure, plots) in expected.items():
        assert {figure, *shared} <= metrics(folder).keys()
        assert {path.stem for path in (folder / "plots").iterdir()} == {"training", *plots}
        assert "auto" not in str(
            torch.load(folder / "checkpoints/best.ckpt", weights_only=True)["odeflow"]["config"][
                "trainer"
            ]
        )
        assert (metrics(folder)["train/nfe"] == 0) == (folder == density_run)


def test_score_agrees_with_the_test_figure_wherever_the_run_is(odeflow_command, density_run):
    moved = shutil.copytree(density_run, "moved (copy), é")
    rows = reload_splits(StoredRun.open(moved).record).test.x
    pd.DataFrame(rows, columns=["length", "mass", "count", "site"]).to_csv("test.csv", index=False)
    odeflow_command.succeeds("score", moved, "test.csv", "-o", "scored.csv")
    scores = pd.read_csv("scored.csv")["log_prob"]
    assert -scores.mean() == pytest.approx(metrics(moved)["test/nll"], abs=1e-4)
    model = odeflow.load(moved)
    assert [model.log_prob(row).item() for row in rows[:5]] == pytest.approx(scores[:5], abs=1e-3)
    assert model.log_prob(pd.read_csv("test.csv").iloc[:, ::-1]).tolist() == pytest.approx(scores)


def test_score_keeps_rows_and_cells_and_escapes_formulas(odeflow_command, density_run):
    lines = [
        "Note;COUNT;site; Mass;length",
        "=1+1;2;7;10,50;+10,0",
        "-cmd;NA;7;9;-1,5",
        "@x;1;7;lots;9",
    ]
    Path("in.csv").write_text("\n".join(lines))
    said = odeflow_command.succeeds("score", density_run, "in.csv", "-o", "out.csv").err
    rows = read_csv("out.csv", delimiter=";")
    assert [row["Note"] for row in rows] == ["'=1+1", "'-cmd", "'@x"]
    assert [row["length"] for row in rows] == ["+10,0", "-1,5", "9"]
    expected = odeflow.load(density_run).log_prob([10.0, 10.5, 2, 7]).item()
    assert float(rows[0]["log_prob"].replace(",", ".")) == pytest.approx(expected, abs=1e-3)
    assert rows[1]["log_prob"] == rows[2]["log_prob"] == ""
    assert "line 4, column mass: 'lots' is not a number" in said


@pytest.mark.parametrize("name", ["new.csv", "new.parquet", "new.npy"])
def test_samples_are_in_the_datas_columns_units_and_grid(odeflow_command, density_run, name):
    odeflow_command.succeeds("sample", density_run, "-n", 500, "-o", name, "--seed", 1)
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "npy": np.load}[name.split(".")[1]]
    length, _, count, site = np.asarray(read(name)).T
    assert len(length) == 500
    assert abs(length.mean() - 14) < 1
    assert np.array_equal(length, length.round(2))
    assert set(count) <= set(range(15))
    assert set(site) == {7}


def test_a_conditional_density_scores_and_samples_given_categories(odeflow_command, table):
    run = train(
        "run",
        "data=table",
        f"data.path={table}",
        "data.columns=[length]",
        "data.context=[kind,count]",
        steps=300,
    )
    Path("given.csv").write_text("kind,count\nlong,2\nshort,2\nround,2\n")
    said = odeflow_command.succeeds(
        "sample", run, "--given", "given.csv", "-n", 200, "-o", "new.csv"
    ).err
    means = pd.read_csv("new.csv").groupby("kind")["length"].mean()
    assert means.to_dict() == pytest.approx(
        {"long": 18, "short": 10, "round": np.nan}, abs=0.7, nan_ok=True
    )
    assert "'round' was not seen in training" in said
    assert "--given" in odeflow_command.refuses("sample", run, "-o", "new.csv")
    distribution = odeflow.load(run).distribution({"kind": ["long", "short"], "count": [2, 2]})
    grid = torch.linspace(0, 30, 301, dtype=torch.float64)[:, None, None]
    assert (distribution.log_prob(grid).exp().sum(0) * 0.1).tolist() == pytest.approx(
        [1, 1], abs=0.02
    )
    assert distribution.sample((3,)).shape == (3, 2, 1)


def test_evaluate_repeats_the_figure_in_a_file_of_its_own_and_refuses_changed_data(
    odeflow_command, density_run, table
):
    run, before = Path(shutil.copytree(density_run, "run")), metrics(density_run)
    odeflow_command.succeeds("evaluate", run, f"data.path={shutil.copy(table, 'moved, (1).csv')}")
    odeflow_command.succeeds("evaluate", run, "solver=euler", "solver.steps=2")
    same, coarse = (json.loads((run / f"evaluations/{n}.json").read_text()) for n in (1, 2))
    assert same["test/nll"] == before["test/nll"] != coarse["test/nll"]
    assert coarse["test/nfe"] == 2
    assert metrics(run) == before
    assert "differ" in odeflow_command.refuses(
        "evaluate", run, f"data.path={make_table('other.csv', 399)}"
    )


def test_no_command_overwrites_its_input(odeflow_command, density_run, table):
    shutil.copy(table, "in.csv")
    Path("link.csv").symlink_to("in.csv")
    for output in ("in.csv", "link.csv", table, density_run / "checkpoints/best.ckpt"):
        before = Path(output).read_bytes()
        assert "overwrite" in odeflow_command.refuses("score", density_run, "in.csv", "-o", output)
        assert Path(output).read_bytes() == before


def test_a_failure_halfway_leaves_the_old_output(odeflow_command, density_run, table):
    Path("in.csv").write_text(table.read_text() + "1,2,3,4,5,6\n")
    Path("out.csv").write_text("old")
    assert "line 402" in odeflow_command.refuses("score", density_run, "in.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 2


def test_predict_gives_labels_and_probabilities(odeflow_command, classifier_run, table):
    odeflow_command.succeeds("predict", classifier_run, table, "-o", "out.csv")
    frame = pd.read_csv("out.csv")
    assert (frame["prediction"] == frame["kind"]).mean() > 0.97
    assert np.allclose(frame["probability_long"] + frame["probability_short"], 1)
    assert odeflow.load(classifier_run).predict(frame).tolist() == frame["prediction"].tolist()
    assert "use odeflow predict" in odeflow_command.refuses(
        "score", classifier_run, table, "-o", "x.csv"
    )


def test_predict_reads_image_folders_and_names_an_unreadable_image(odeflow_command, images):
    small = [
        "model.stem=[4]",
        "model.tail=[]",
        "dynamics.hidden=[4]",
        "data.crop=1",
        "optimizer.lr=0.02",
    ]
    run = train("run", "data=images", f"data.path={images}", *small, steps=30, plots=True)
    folder = Path(shutil.copytree(images, "new"))
    (folder / "bad.png").write_text("no picture")
    assert "bad.png" in odeflow_command.succeeds("predict", run, folder, "-o", "out.csv").err
    first, *rows = read_csv("out.csv")
    assert (first["image"], first["prediction"]) == ("bad.png", "")
    assert all(row["image"].startswith(row["prediction"]) for row in rows)


def test_a_vae_writes_images_and_scores_them(odeflow_command, vae_run, images):
    for output in ("sheet.png", "folder", "new.npz"):
        odeflow_command.succeeds("sample", vae_run, "-n", 4, "-o", output)
    assert Image.open("sheet.png").size == (25, 21)
    assert [Image.open(path).size for path in Path("folder").iterdir()] == [(12, 10)] * 4
    assert "empty folder" in odeflow_command.refuses("sample", vae_run, "-o", "folder")
    odeflow_command.succeeds("score", vae_run, "new.npz", "-o", "scored.csv")
    expected = odeflow.load(vae_run).log_prob(np.load("new.npz")["images"])
    assert pd.read_csv("scored.csv")["log_prob"].tolist() == pytest.approx(expected.tolist())
