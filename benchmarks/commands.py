"""Time and peak memory of each command with its default settings, on tables of two sizes.

The tables have ten rounded, dependent columns and a class. Each figure is for a new process.
"""

import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
from files import measure
from tables import print_header, print_row

SIZES = (300, 20_000)
COMMANDS = {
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


def write(rows: int, path: str) -> None:
    rng = np.random.default_rng(0)
    mixed = np.tanh(rng.normal(size=(10, 4)) @ rng.normal(size=(4, rows)))
    columns = np.exp(mixed + 0.2 * rng.normal(size=mixed.shape)).round(3)
    kinds = np.where(columns[0] * columns[1] > 1, "high", "low")
    named = {f"x{index}": cells for index, cells in enumerate(columns)}
    pyarrow.csv.write_csv(pa.table(named | {"kind": kinds}), path)


def run_all(rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write(rows, f"{folder}/in.csv")
        lines = (command.format(folder, rows) for command in COMMANDS.values())
        return [measure("-m", "odeflow", *line.split()) for line in lines]


if __name__ == "__main__":
    columns = [run_all(rows) for rows in SIZES]
    print_header("Command", *(f"{rows:,} rows" for rows in SIZES))
    for cells in zip(COMMANDS, *columns, strict=True):
        print_row(*cells)
