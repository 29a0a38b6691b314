"""Likelihood against time: the default CNF and zuko's spline flow on MAGIC, and eight Gaussians.

    python benchmarks/density_race.py MAGIC_FOLDER [--seeds 3]

The folder holds train.csv, val.csv and test.csv. The spline flow's settings were chosen on val.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from tables import print_header, print_row, spread
from training_runs import train

from odeflow.data.table import TableSource
from odeflow.data.toys import DENSITIES, eight_gaussians_log_prob

SPLINE_FLOW = "model=nsf model.hidden=[64,64] trainer.max_steps=2000"
CONTENDERS = {
    "CNF, defaults": "",
    "CNF, 2,100 steps": "trainer.max_steps=2100 trainer.val_check_interval=2100",
    "Spline flow": f"{SPLINE_FLOW} model.transform=standardise",
    "Spline flow with our transforms": SPLINE_FLOW,
}
NEW_POINTS = 50_000


def magic(folder: Path, seeds: range) -> None:
    paths = {
        "path": folder / "train.csv",
        "val_path": folder / "val.csv",
        "test_path": folder / "test.csv",
    }
    data = ["data=table", *(f"data.{key}={path}" for key, path in paths.items())]
    test = TableSource(**paths).load().test.x
    has_zero = (test == 0).any(1)
    without = f"Without the {has_zero.sum()} rows that hold a zero"
    print_header("Model", "Test NLL", without, "Training seconds", "Whole command")
    for name, settings in CONTENDERS.items():
        figures, is_default = [], not settings
        for seed in seeds:
            run = train([*data, *settings.split(), f"seed={seed}"], whole_command=is_default)
            nll = run.metrics["test/nll"]
            rest = (nll * len(test) + run.model.log_prob(test[has_zero]).sum()) / (~has_zero).sum()
            figures.append((nll, float(rest), run.metrics["train/seconds"], run.wall_seconds))
        nlls, rests, seconds, walls = zip(*figures, strict=True)
        wall = spread(walls, 0) if is_default else ""
        print_row(name, spread(nlls), spread(rests), spread(seconds, 0), wall)


def eight_gaussians(seeds: range) -> None:
    x = torch.from_numpy(DENSITIES["8gaussians"](np.random.default_rng(12_345), NEW_POINTS))
    print_header("Seed", "NLL above the true density's ± standard error", "Whole command")
    for seed in seeds:
        run = train([f"seed={seed}"], whole_command=True)
        gaps = eight_gaussians_log_prob(x) - run.model.log_prob(x)
        error = gaps.std() / NEW_POINTS**0.5
        print_row(seed, f"{gaps.mean():.4f} ± {error:.4f}", f"{run.wall_seconds:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    eight_gaussians(range(options.seeds))
    print()
    magic(options.folder, range(options.seeds))


if __name__ == "__main__":
    main()
