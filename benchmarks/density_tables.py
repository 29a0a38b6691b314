"""The default CNF against zuko's spline flow on four more tables, row by row.

    python benchmarks/density_tables.py TABLES_FOLDER [--tables geyser wine] [--seeds 3]

Both get the same rows and the same dequantisation. On each split the spline flow is trained with
each of `SPLINE_FLOWS`, and the best on validation is scored. The CNF gets its defaults only.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold
from tables import print_header, print_row
from training_runs import train

from odeflow.data.repeats import row_keys
from odeflow.data.table import TableSource

FILES = {
    "geyser": "geyser.csv",
    "wine": "winequality-red.csv",
    "household": "household_power_consumption_head.txt",
    "miniboone": "miniboone_val.csv",
}
FOLDS = 5
SPLINE_FLOWS = (
    "model=nsf",
    "model=nsf model.transforms=3 model.hidden=[32,32] "
    "optimizer.lr=1e-2 optimizer.weight_decay=0.1",
)


def read(path: Path) -> np.ndarray:
    splits = TableSource(path=path).load()
    return np.concatenate([rows.x for rows in (splits.train, splits.val, splits.test)])


def splits_of(name: str, folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to train and validate on, and rows to test on. Copies of a row stay together."""
    rows = read(folder / FILES[name])
    if name == "miniboone":
        yield rows, read(folder / "miniboone_test.csv")
        return
    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=0).split(rows, groups=row_keys(rows)))
    for seen, held_out in folds if len(rows) < 5_000 else folds[:1]:
        yield rows[seen], rows[held_out]


def losses(seen: np.ndarray, held_out: np.ndarray, seed: int) -> np.ndarray:
    """Each held-out row's NLL under the CNF and under the spline flow."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/seen.npy", seen)
        # The command tests on a file of its own; the rows are scored afterwards, once.
        np.save(f"{folder}/few.npy", seen[:2])
        data = ["data=table", f"data.path={folder}/seen.npy", f"data.test_path={folder}/few.npy"]
        data += [f"seed={seed}", f"data.split_seed={seed}"]
        rivals = (train([*data, *settings.split()]) for settings in SPLINE_FLOWS)
        runs = [train(data), min(rivals, key=lambda rival: rival.metrics["val/nll"])]
    # A mixture is scored at more points of each cell, so the spline flow gets those too.
    runs[1].model.model.cell_offsets = runs[0].model.model.cell_offsets
    return np.column_stack([-run.model.log_prob(held_out) for run in runs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print_header("Table", "Rows scored", "CNF", "Spline flow", "Difference ± standard error")
    for name in options.tables:
        by_split = [
            np.mean([losses(*split, seed) for seed in range(options.seeds)], axis=0)
            for split in splits_of(name, options.folder)
        ]
        cnf, spline = np.concatenate(by_split).T
        error = (cnf - spline).std(ddof=1) / len(cnf) ** 0.5
        difference = f"{(cnf - spline).mean():+.3f} ± {error:.3f}"
        print_row(name, f"{len(cnf):,}", f"{cnf.mean():.3f}", f"{spline.mean():.3f}", difference)


if __name__ == "__main__":
    main()
