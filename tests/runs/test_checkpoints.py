import json
import os
from pathlib import Path

import pytest
import torch
from support import ROOT

import odeflow
from odeflow import InputError

FIXTURES = ROOT / "tests/runs/format_1"


@pytest.fixture
def checkpoint(density_run):
    return torch.load(density_run / "checkpoints/best.ckpt", weights_only=True)


@pytest.mark.parametrize("family", ["density", "classifier", "vae"])
def test_a_format_1_checkpoint_still_gives_its_results(family):
    case, model = (
        json.loads((FIXTURES / "results.json").read_text())[family],
        odeflow.load(FIXTURES / f"{family}.ckpt"),
    )
    result = (
        model.probabilities(case["input"])
        if family == "classifier"
        else model.log_prob(case["input"])
    )
    assert result.flatten().tolist() == pytest.approx(case["output"], rel=1e-4, abs=1e-3)


def test_loading_runs_no_code(checkpoint):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save(checkpoint | {"extra": Payload()}, "pickled.ckpt")
    with pytest.raises(InputError, match="more than plain values"):
        odeflow.load("pickled.ckpt")
    checkpoint["odeflow"]["config"]["dynamics"] = {"_target_": "os.mkdir", "path": "ran"}
    torch.save(checkpoint, "target.ckpt")
    with pytest.raises(InputError, match="not a subclass of Module"):
        odeflow.load("target.ckpt")
    assert not Path("ran").exists()


def test_a_newer_format_asks_for_an_upgrade(checkpoint):
    checkpoint["odeflow"]["format"] += 1
    torch.save(checkpoint, "new.ckpt")
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        odeflow.load("new.ckpt")


def test_a_cut_or_altered_checkpoint_is_called_damaged(density_run, checkpoint):
    whole = (density_run / "checkpoints/best.ckpt").read_bytes()
    weights = checkpoint["state_dict"]["model.flow.fields.0.entry.weight"].numpy().tobytes()
    for damaged in (b"", whole[: len(whole) // 2], whole.replace(weights, weights[::-1])):
        Path("bad.ckpt").write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            odeflow.load("bad.ckpt")
