"""Whatever stops a run, nothing is lost."""

import errno
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import INSTALLED, QUICK, TOY, metrics, read_csv, train

from odeflow import SolverError
from odeflow.cli.main import run
from odeflow.runs.checkpoints import read_checkpoint
from odeflow.training.density import DensityTask
from odeflow.training.task import Task

SMALL = [*TOY, "dynamics.hidden=[8]", "trainer.val_check_interval=4"]


def assert_same_run(first, second):
    for name in ("best", "last"):
        a, b = (
            read_checkpoint(Path(f"{folder}/checkpoints/{name}.ckpt")) for folder in (first, second)
        )
        torch.testing.assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
        assert a["progress"] == b["progress"]
    assert metrics(first) | {"train/seconds": 0} == metrics(second) | {"train/seconds": 0}
    a, b = (
        [row | {"train/seconds": 0} for row in read_csv(f"{folder}/metrics.csv")]
        for folder in (first, second)
    )
    assert a == b


def at_step(monkeypatch, steps, action):
    """Run `action` in the middle of these training steps."""
    original = Task.training_step

    def training_step(self, *arguments):
        if self.global_step + 1 in steps:
            action()
        return original(self, *arguments)

    monkeypatch.setattr(Task, "training_step", training_step)


@pytest.mark.parametrize(
    "overrides",
    [
        "objective=staged objective.likelihood_share=0.5 trainer.average_steps=8 trace=hutchinson",
        "tolerance=adaptive tolerance.interval=3 optimizer.name=adam optimizer.schedule=plateau",
        "model=node tolerance=exponential",
        "vae",
    ],
)
def test_a_resumed_run_is_the_unbroken_run(odeflow_command, monkeypatch, images, overrides):
    settings = [*SMALL, *overrides.split()]
    if overrides == "vae":
        settings = ["model=vae", "data=images", f"data.path={images}", "data.crop=1", *SMALL[-2:]]
        settings += ["model.width=2", "model.latent=2", "model.samples=2", "model.dropout=0.1"]
    train("whole", *settings, steps=10)
    signals = iter([signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGTERM])
    at_step(monkeypatch, {3, 4, 7, 10}, lambda: os.kill(os.getpid(), next(signals)))
    statuses = [run(["train", *QUICK, *settings, "trainer.max_steps=10", "hydra.run.dir=broken"])]
    assert read_checkpoint(Path("broken/checkpoints/last.ckpt"))["global_step"] == 3
    statuses += [odeflow_command("resume", "broken").status for _ in range(5)]
    assert statuses == [143, 130, 143, 143, 0, 0]
    assert_same_run("whole", "broken")


KILLED = """
import os, random, signal, sys, time
import pytorch_optimizer, odeflow.cli.session, odeflow.cli.commands.train
from odeflow.cli.main import run
from odeflow.runs.folder import RunFolder
from pathlib import Path

random.seed(0)
folder = RunFolder(Path("broken"))
for kill in range(20):
    saved = folder.last.stat().st_mtime_ns if folder.holds_run else 0
    if not (child := os.fork()):
        os._exit(run(["resume", "broken"] if saved else sys.argv[1:]))
    while not (folder.holds_run and folder.last.stat().st_mtime_ns > saved):
        assert os.waitpid(child, os.WNOHANG) == (0, 0), "the run ended by itself"
        time.sleep(0.002)
    time.sleep(random.uniform(0, 0.05))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, to spare twenty start-ups")
def test_twenty_kills_at_random_moments_lose_nothing(odeflow_command):
    settings = [
        *SMALL,
        "solver=euler",
        "solver.steps=1",
        "eval_solver=euler",
        "eval_solver.steps=1",
    ]
    settings += ["trainer.val_check_interval=2", "trainer.patience=null", "optimizer.name=adam"]
    train("whole", *settings, steps=200)
    command = ["train", *QUICK, *settings, "trainer.max_steps=200", "hydra.run.dir=broken"]
    subprocess.run([sys.executable, "-c", KILLED, *command], check=True, timeout=300)
    odeflow_command.succeeds("resume", "broken")
    assert_same_run("whole", "broken")
    assert not list(Path("broken").rglob("*.partial"))


def test_a_full_disk_leaves_the_last_checkpoint_whole(odeflow_command, monkeypatch):
    train("whole", *SMALL, steps=10)
    write = Path.write_bytes

    def write_half(path, data):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        at_step(patch, {6}, lambda: patch.setattr(Path, "write_bytes", write_half))
        result = odeflow_command(
            "train", *QUICK, *SMALL, "trainer.max_steps=10", "hydra.run.dir=broken"
        )
    assert (result.status, "No space left" in result.err) == (1, True)
    odeflow_command.succeeds("resume", "broken")
    assert_same_run("whole", "broken")


def fail_forwards(losses):
    raise SolverError("the step size underflowed", 0.5, 1e-13, "loosen solver.rtol")


def fail_backwards(losses):
    losses.register_hook(fail_forwards)
    return losses


@pytest.mark.parametrize("fault", [fail_forwards, fail_backwards, lambda losses: losses + math.inf])
@pytest.mark.parametrize(("bad_steps", "status"), [({4, 5}, 0), (range(4, 99), 1)])
def test_a_bad_batch_never_reaches_the_weights(
    odeflow_command, monkeypatch, fault, bad_steps, status
):
    original, weights = DensityTask.row_losses, {}

    def row_losses(self, batch):
        weights[self.global_step] = torch.nn.utils.parameters_to_vector(self.parameters()).clone()
        return (
            fault(original(self, batch)) if self.global_step in bad_steps else original(self, batch)
        )

    monkeypatch.setattr(DensityTask, "row_losses", row_losses)
    result = odeflow_command("train", *QUICK, *SMALL, "trainer.max_steps=12", "hydra.run.dir=run")
    assert result.status == status
    assert torch.equal(weights[4], weights[6])
    assert not torch.equal(weights[3], weights[4])
    assert ("6 batches in a row failed" in result.err) == bool(status)


def test_the_installed_command_saves_on_sigterm():
    command = [
        INSTALLED,
        "train",
        *QUICK,
        *SMALL,
        "trainer.max_steps=100000",
        "trainer.patience=null",
        "hydra.run.dir=run",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("run/checkpoints/best.ckpt").exists() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert "odeflow resume run" in process.communicate()[1]
    assert process.returncode == 143
