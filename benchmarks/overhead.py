"""What Lightning, the callbacks, metrics.csv and offline W&B add to a training step.

The same tiny model and batches run in a bare loop and under `odeflow train`, whose clock is read
from metrics.csv between the first and last rows, so that start-up is left out.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from tables import print_header, print_row
from training_runs import run_quietly

from odeflow.data.module import DataModule
from odeflow.flows.flow_matching import flow_matching_losses
from odeflow.runs.folder import RunFolder
from odeflow.runs.loading import StoredRun
from odeflow.runs.sources import reload_splits

STEPS, BATCH, REPEATS = 2_000, 8, 3
SETTINGS = (
    f"data.train_size=10000 data.val_size=8 data.test_size=8 data.batch_size={BATCH} "
    "dynamics.hidden=[8] optimizer.name=adamw trainer.average_steps=0 trainer.plots=false "
    f"trainer.max_steps={STEPS} trainer.val_check_interval={STEPS} logger.mode=offline"
)


def under_lightning(folder: str, *overrides: str) -> float:
    run_quietly(["train", f"hydra.run.dir={folder}", *SETTINGS.split(), *overrides])
    first, *_, last = RunFolder(Path(folder)).read_history()
    seconds, steps = (last[key] - first[key] for key in ("train/seconds", "step"))
    return seconds / steps


def bare(folder: str) -> float:
    stored = StoredRun.open(folder)
    model = stored.build().train()
    optimiser = torch.optim.AdamW(weights := list(model.parameters()), fused=True)
    batches = DataModule(reload_splits(stored.record), BATCH, epoch_steps=STEPS).train_dataloader()
    start = time.perf_counter()
    for batch in batches:
        optimiser.zero_grad()
        flow_matching_losses(model.flow, model.to_flow(*batch).z).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
    return (time.perf_counter() - start) / STEPS


def main() -> None:
    torch.set_num_threads(1)
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            every_step = under_lightning(second, "trainer.log_every_n_steps=1")
            times.append((under_lightning(first), every_step, bare(first)))
    usual, every_step, alone = (1e3 * median(column) for column in zip(*times, strict=True))
    print_header("Loop", "ms a step", "Added")
    print_row("Bare", f"{alone:.2f}", "")
    print_row("`odeflow train`", f"{usual:.2f}", f"{usual - alone:.2f}")
    print_row("The same, logging every step", f"{every_step:.2f}", f"{every_step - alone:.2f}")


if __name__ == "__main__":
    main()
