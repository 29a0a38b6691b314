"""Two gloo ranks, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import INSTALLED, QUICK, TOY, metrics, train

from odeflow.runs.checkpoints import read_checkpoint

FIXED = [*TOY, "dynamics.hidden=[8]", "solver=rk4", "solver.steps=2", "optimizer.name=adam"]
FAILING_FIELD = """
import os, torch

class Field(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.layer, self.unused = torch.nn.Linear(dim, dim), torch.nn.Linear(1, 1)
        self.calls = 0

    def forward(self, t, x):
        self.calls += 1
        if self.calls == 1:
            open(f"noise{os.environ['RANK']}", "w").write(str(torch.rand(1).item()))
        return self.layer(x) * (float("nan") if (os.environ["RANK"], self.calls) == ("1", 2) else 1)
"""


def first_moments(folder):
    state = read_checkpoint(Path(folder) / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    return [moments["exp_avg"] for moments in state.values()]


def test_two_nodes_under_torchrun_give_the_gradient_of_the_joined_batch():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    job = ["-m", "odeflow", "train", *QUICK, *FIXED, "strategy=ddp_cpu", "trainer.max_steps=1"]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    nodes = [
        subprocess.Popen(
            [*launch, f"--node-rank={node}", *job, f"hydra.run.dir=node{node}"], env=environment
        )
        for node in (0, 1)
    ]
    train("joined", *FIXED, "data.batch_size=64", steps=1)
    assert [node.wait(200) for node in nodes] == [0, 0]
    # After one step, Adam's first moment is a tenth of the gradient.
    torch.testing.assert_close(first_moments("node0"), first_moments("joined"))
    assert metrics("node0")["test/nll"] == pytest.approx(metrics("joined")["test/nll"], abs=1e-4)
    assert not Path("node1").exists()


def test_a_sweep_trains_the_image_families_on_two_ranks(images):
    data = [
        "data=images",
        f"data.path={images}",
        "dynamics.hidden=[4]",
        "tolerance=adaptive",
        "trainer.max_steps=3",
    ]
    command = [
        INSTALLED,
        "train",
        "-m",
        "model=node,vae",
        *data,
        *QUICK,
        "strategy=ddp_cpu",
        "hydra.sweep.dir=sweep",
    ]
    subprocess.run(command, check=True, timeout=300)
    assert {path.name for path in Path().iterdir()} == {"sweep"}
    assert "test/accuracy" in metrics("sweep/0")
    assert "test/neg_elbo" in metrics("sweep/1")


def test_a_failure_on_one_rank_skips_the_batch_on_all_and_their_noise_differs():
    Path("own/dynamics").mkdir(parents=True)
    Path("own/dynamics/failing.yaml").write_text("_target_: failing.Field")
    Path("own/failing.py").write_text(FAILING_FIELD)
    job = [
        *QUICK,
        *TOY,
        "dynamics=failing",
        "solver=rk4",
        "strategy=ddp_cpu",
        "trainer.max_steps=3",
        "hydra.run.dir=run",
    ]
    environment = os.environ | {"PYTHONPATH": "own"}
    subprocess.run(
        [INSTALLED, "train", "--config-dir", "own", *job], env=environment, check=True, timeout=300
    )
    assert metrics("run")["train/skipped"] == 1
    assert Path("noise0").read_text() != Path("noise1").read_text()
