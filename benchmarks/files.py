"""Time and peak memory against the size of a CSV file of ten columns.

Each figure is for a new process, start-up included. The run that streams is a tiny one with a
one-step solver, so that these are the costs of the files and not of a model.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
from tables import print_header, print_row

SIZES = (200_000, 2_000_000)
LOAD = "import sys; from odeflow.data.table import TableSource as T; T(path=sys.argv[1]).load()"
TINY = "trainer.max_steps=1 trainer.plots=false logger=none dynamics.hidden=[8]"
ONE_STEP = "eval_solver=euler eval_solver.steps=1"


def write(rows: int, path: str) -> None:
    columns = np.random.default_rng(0).normal(size=(10, rows)).round(4)
    pyarrow.csv.write_csv(pa.table({f"x{i}": cells for i, cells in enumerate(columns)}), path)


def measure(*arguments: str) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table, run, output = (f"{folder}/{name}" for name in ("in.csv", "run", "out.csv"))
        write(1_000, table)
        data = ["data=table", f"data.path={table}", f"hydra.run.dir={run}"]
        measure("-m", "odeflow", "train", *data, *f"{TINY} {ONE_STEP}".split())
        print_header("Rows", "Loading for training", "`score`", "`sample`")
        for rows in SIZES:
            write(rows, table)
            print_row(
                f"{rows:,}",
                measure("-c", LOAD, table),
                measure("-m", "odeflow", "score", run, table, "-o", output),
                measure("-m", "odeflow", "sample", run, "-n", str(rows), "-o", output),
            )


if __name__ == "__main__":
    main()
