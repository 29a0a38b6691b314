"""Time and peak memory of each command with its default settings, on inputs of two sizes.

The tables have ten rounded, dependent columns and a class. The images are 28 x 28 grey blobs of two
classes, and their models train for 100 steps. Each figure is for a new process.
"""

import tempfile
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv
from files import measure
from tables import print_header, print_row

TABLE_COMMANDS = {
    "`train`, a density": "train -m data=table data.path={0}/in.csv hydra.sweep.dir={0}/runs",
    "`evaluate`": "evaluate {0}/runs/0",
    "`score`": "score {0}/runs/0 {0}/in.csv -o {0}/scored.csv",
    "`sample`": "sample {0}/runs/0 -n {1} -o {0}/new.csv",
    "`diagnose`": "diagnose {0}/runs/0",
    "`report`": "report {0}/runs",
    "`train`, a classifier": "train data=table data.path={0}/in.csv data.target=kind "
    "hydra.run.dir={0}/classifier",
    "`predict`": "predict {0}/classifier {0}/in.csv -o {0}/predicted.csv",
}
IMAGES = "data=images data.path={0}/in.npz trainer.max_steps=100"
IMAGE_COMMANDS = {
    "`train`, a classifier": f"train {IMAGES} hydra.run.dir={{0}}/classifier",
    "`predict`": "predict {0}/classifier {0}/in.npz -o {0}/predicted.csv",
    "`train`, a VAE": f"train model=vae {IMAGES} hydra.run.dir={{0}}/vae",
    "`evaluate`": "evaluate {0}/vae",
    "`score`": "score {0}/vae {0}/in.npz -o {0}/scored.csv",
    "`sample`": "sample {0}/vae -n {1} -o {0}/new.npz",
    "`diagnose`": "diagnose {0}/vae",
}


def write_table(rows: int, folder: str) -> None:
    rng = np.random.default_rng(0)
    mixed = np.tanh(rng.normal(size=(10, 4)) @ rng.normal(size=(4, rows)))
    columns = np.exp(mixed + 0.2 * rng.normal(size=mixed.shape)).round(3)
    kinds = np.where(columns[0] * columns[1] > 1, "high", "low")
    named = {f"x{index}": cells for index, cells in enumerate(columns)}
    pyarrow.csv.write_csv(pa.table(named | {"kind": kinds}), f"{folder}/in.csv")


def write_images(count: int, folder: str) -> None:
    centres = np.random.default_rng(0).uniform(6, 22, (count, 2, 1, 1))
    images = 255 * np.exp(-((np.indices((28, 28)) - centres) ** 2).sum(1) / 20)
    labels = (centres[:, 0, 0, 0] > 14).astype(int)
    np.savez(f"{folder}/in.npz", images=images.astype(np.uint8), labels=labels)


def run_all(commands: dict[str, str], write: Callable[[int, str], None], size: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write(size, folder)
        lines = (command.format(folder, size) for command in commands.values())
        return [measure("-m", "odeflow", *line.split()) for line in lines]


if __name__ == "__main__":
    for commands, write, sizes, unit in (
        (TABLE_COMMANDS, write_table, (300, 20_000), "rows"),
        (IMAGE_COMMANDS, write_images, (200, 2_000), "images"),
    ):
        columns = [run_all(commands, write, size) for size in sizes]
        print_header("Command", *(f"{size:,} {unit}" for size in sizes))
        for cells in zip(commands, *columns, strict=True):
            print_row(*cells)
        print()
