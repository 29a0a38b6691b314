import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import INSTALLED, QUICK, ROOT, TOY, metrics, read_csv, train

SMALL = [*TOY, "dynamics.hidden=[8]"]


def config_of(folder):
    return yaml.safe_load((Path(folder) / "config.yaml").read_text())


@pytest.mark.parametrize(
    "overrides",
    [
        "solver=tsit5 dynamics=hyper gradient=adjoint gradient.seminorm=true",
        "solver=dopri8 dynamics=blend gradient=checkpoint trace=hutchinson",
        "solver=rk4 solver.steps=2 dynamics=residual model.flows=2",
        "solver=implicit eval_solver=dopri5 dynamics=divergence_free",
        "solver=ah2 tolerance=exponential dynamics=universal",
        "tolerance=adaptive dynamics=ignore objective.kinetic=0.1 objective.jacobian=0.1",
        "objective=staged trainer.precision=bf16-mixed",
        "model=node dynamics=evolving dynamics.kernel=exponential gradient=adjoint model.augment=1",
        "model=node optimizer.name=muon solver=midpoint trainer.precision=bf16-mixed",
        "data=crossing dynamics=universal tolerance=adaptive",
    ],
)
def test_groups_combine_and_train_through_the_solver(overrides):
    result = metrics(train("run", *SMALL, *overrides.split()))
    assert result["train/nfe"] > 0 < result["train/nbe"]
    assert result["train/nte"] == 2 * (result["train/nfe"] + result["train/nbe"])


@pytest.mark.parametrize("model", ["nice", "realnvp", "maf", "nsf", "resnet"])
def test_baselines_run_under_the_same_commands(odeflow_command, model):
    run = train("run", f"model={model}", *TOY)
    assert metrics(run)["train/nte"] == 0
    odeflow_command.succeeds(
        *(["evaluate", run] if model == "resnet" else ["sample", run, "-o", "x.csv"])
    )


@pytest.mark.parametrize(
    "settings",
    [
        "posterior=gaussian likelihood=bernoulli",
        "posterior=planar likelihood=categorical",
        "posterior=iaf components=2 detail=3",
    ],
)
def test_each_posterior_and_likelihood_trains(images, settings):
    keys = [f"model.{key}" for key in f"{settings} latent=2 width=2 samples=3".split()]
    result = metrics(train("run", "model=vae", "data=images", f"data.path={images}", *keys))
    assert result["test/nll"] <= result["test/neg_elbo"]
    assert result["test/bits_per_dim"] == pytest.approx(result["test/nll"] / 120 / np.log(2))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("solver.rtoll=1", "did you mean solver.rtol"),
        ("trainer.max_step=1", "did you mean trainer.max_steps"),
        ("solver=dopri", "there is no solver=dopri; choose from adams, ah2"),
        ("solver=euler solver.rtol=1e-3", "solver.rtol does not apply to solver=euler"),
        ("solver.steps=3", "solver.steps does not apply"),
        (
            "experiment=thesis_toy solver=rk4 solver.rtol=1",
            "solver.rtol does not apply to solver=rk4",
        ),
        ("solver=rk4 tolerance=adaptive", "tolerance does not apply to solver=rk4"),
        ("solver.rtol=-1", "solver.rtol must be"),
        (
            "objective=flow_matching gradient=adjoint",
            "gradient does not apply to objective=flow_matching",
        ),
        ("objective=staged model.flows=2", "likelihood only"),
        ("model=nsf solver=ah2", "solver does not apply to model=nsf"),
        ("model=node trace=exact", "trace does not apply to model=node"),
        ("model=node dynamics=conv", "dynamics=conv does not apply to data=spheres"),
        ("model=cnf data=mnist", "cannot be trained on data=mnist"),
        ("model=node data=table", "data.target"),
        ("dynamics=blend model.end_time=2", "model.end_time does not apply"),
        ("solver=implicit gradient=adjoint", "gradient=checkpoint"),
        ("data.path=x.csv", "data.path does not apply"),
        ("data=table", "data.path=FILE"),
        ("data=table data.path=absent.csv", "no file"),
        ("trainer.max_steps=0", "trainer.max_steps must be"),
        ("dynamics.hidden=64", "dynamics.hidden must be a list"),
        ("trainer.threads=0", "trainer.threads must be"),
        ("optimizer.lr=fast", "optimizer.lr must be"),
        ("seed=0,1", "add -m"),
        ("sweep=slides", "needs -m"),
        ("strategy=gpu", "needs a CUDA GPU"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    odeflow_command, monkeypatch, overrides, message
):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert message in odeflow_command.refuses("train", *overrides.split(), "hydra.run.dir=run")
    assert not Path("run").exists()


def test_a_missing_column_or_extra_says_how_to_fix_it(odeflow_command, monkeypatch, table):
    data = ["data=table", f"data.path={table}"]
    assert "did you mean 'length'" in odeflow_command.refuses(
        "train", *data, "data.columns=[lenght]"
    )
    monkeypatch.setitem(sys.modules, "zuko", None)
    assert ".[baselines]" in odeflow_command.refuses("train", *data, "model=nsf")


def test_a_presets_inapplicable_keys_are_dropped():
    run = train("run", "experiment=thesis_toy", "solver=euler", "gradient=backprop", *SMALL)
    assert config_of(run)["solver"] == {"method": "euler", "steps": 16, "max_evaluations": 10_000}
    assert config_of(run)["gradient"] == {"name": "backprop", "memory_gb": 4.0}


@pytest.mark.parametrize("name", ["a b, (c)=d é.csv", "~/it's [1] #2 ${x}.csv"])
def test_paths_and_column_names_work_as_typed(monkeypatch, tmp_path, table, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(name).expanduser().write_text(table.read_text().replace("length", "größe (cm)"))
    run = train("run (é), a=1", "data=table", f"data.path={name}", "data.columns=[größe (cm),mass]")
    assert config_of(run)["data"]["columns"] == ["größe (cm)", "mass"]
    assert config_of(run)["data"]["path"] == str(Path(name).expanduser().absolute())


def test_training_into_a_run_is_refused(odeflow_command, density_run):
    before = {path: path.read_bytes() for path in density_run.rglob("*") if path.is_file()}
    assert "already holds a run" in odeflow_command.refuses("train", f"hydra.run.dir={density_run}")
    assert {path: path.read_bytes() for path in density_run.rglob("*") if path.is_file()} == before


def test_the_schedules_stretch_to_max_steps_and_every_step_is_logged():
    rows = read_csv(
        train("run", *SMALL, "tolerance=exponential", "solver.rtol=1e-5", steps=4) / "metrics.csv"
    )
    assert [float(row["solver/rtol"]) for row in rows] == pytest.approx(
        [1e-3 * 0.01 ** (n / 4) for n in range(4)]
    )
    assert float(rows[-1]["train/lr"]) < float(rows[0]["train/lr"]) / 3
    assert rows[-1]["val/nll"]
    assert rows[-1]["val/solver_gap"]


def test_staged_training_solves_only_in_its_second_stage():
    run = train("run", *SMALL, "objective=staged", "objective.likelihood_share=0.5", steps=4)
    assert [float(row["train/nfe"]) > 0 for row in read_csv(run / "metrics.csv")] == [
        False,
        False,
        True,
        True,
    ]


PRESETS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("[!_]*.yaml"))


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_builds_its_model(monkeypatch, preset):
    from odeflow.cli import session
    from odeflow.data.images.arrays import Images
    from odeflow.data.images.splitting import split_images
    from odeflow.data.toys import ToySource

    def stand_in(config):
        if config["model"]["name"] == "cnf":
            return ToySource(train_size=100).load()
        pixels = np.random.default_rng(0).integers(256, size=(40, 1, 8, 8), dtype=np.uint8)
        return split_images(
            {"train": Images(pixels, np.arange(40) % 2)},
            config["model"]["name"] != "vae",
            0.1,
            0.1,
            0,
        )

    class Built(Exception):
        pass

    def step(run, resume):
        run.task.model.fit(*run.splits.train)
        loss = run.task.model.losses(*run.splits.train.take(slice(2)))
        raise Built(bool(loss.isfinite().all()))

    monkeypatch.setattr(session, "load_splits", stand_in)
    monkeypatch.setattr(session.Run, "execute", step)
    with pytest.raises(Built, match="True"):
        train("run", f"experiment={preset}")


def test_help_and_import_load_no_framework():
    code = (
        "import sys, odeflow, odeflow.cli.main as main; main.build_parser();"
        "assert 'torch' not in sys.modules; odeflow.CNF, odeflow.load;"
        "assert not {'pytorch_lightning', 'hydra', 'omegaconf', 'wandb'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert b"diagnose" in subprocess.check_output([INSTALLED, "--help"])


def test_a_wheel_holds_everything_and_runs_from_any_folder(tmp_path):
    from zipfile import ZipFile

    source = tmp_path / "source"
    for name in ("src", "conf"):
        shutil.copytree(
            ROOT / name, source / name, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        modules = {str(path.relative_to(ROOT / "src")) for path in (ROOT / "src").rglob("*.py")}
        options = {f"odeflow/{path.relative_to(ROOT)}" for path in (ROOT / "conf").rglob("*.yaml")}
        assert modules | options <= set(wheel.namelist())
    Path("site/odeflow/conf/solver/only_here.yaml").write_text("method: euler\nsteps: 3\n")
    command = [sys.executable, "-m", "odeflow", "train", *QUICK, "solver=only_here", "--cfg", "job"]
    assert b"steps: 3" in subprocess.check_output(command, env=os.environ | {"PYTHONPATH": "site"})
