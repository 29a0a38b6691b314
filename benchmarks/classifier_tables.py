"""The default NODE classifier against scikit-learn's gradient boosting, by cross-validation.

    python benchmarks/classifier_tables.py FILE=TARGET ...

Copies of a row stay in one fold. A table of over 5,000 rows is tested on one fold only.
"""

import sys
import tempfile

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedGroupKFold
from tables import print_header, print_row
from training_runs import train

from odeflow.data.repeats import row_keys
from odeflow.data.table import TableSource


def compare(path: str, target: str) -> tuple[int, float, float]:
    splits = TableSource(path=path, target=target).load()
    x, y = (
        np.concatenate(part) for part in zip(splits.train, splits.val, splits.test, strict=True)
    )
    folds = list(StratifiedGroupKFold(5, shuffle=True, random_state=0).split(x, y, row_keys(x)))
    hits = []
    for seen, held_out in folds if len(x) < 5_000 else folds[:1]:
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in (("seen", seen), ("few", seen[:2])):
                np.save(f"{folder}/{name}.npy", np.column_stack([y[rows], x[rows]]))
            data = [f"data.path={folder}/seen.npy", f"data.test_path={folder}/few.npy"]
            node = train(["data=table", "data.target=column_1", *data]).model
        boosting = HistGradientBoostingClassifier(random_state=0).fit(x[seen], y[seen])
        guesses = [node.predict(x[held_out]).astype(int), boosting.predict(x[held_out])]
        hits.append(np.array(guesses) == y[held_out])
    ours, theirs = np.hstack(hits)
    return len(ours), ours.mean(), theirs.mean()


if __name__ == "__main__":
    print_header("Table", "Rows tested", "NODE", "Gradient boosting")
    for argument in sys.argv[1:]:
        path, _, target = argument.rpartition("=")
        rows, ours, theirs = compare(path, target)
        print_row(path.rpartition("/")[2], f"{rows:,}", f"{ours:.1%}", f"{theirs:.1%}")
