"""Small data sets and ways to run the command, shared by the tests."""

import csv
import json
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from odeflow.cli.main import run

ROOT = Path(__file__).parent.parent
INSTALLED = str(Path(sys.executable).with_name("odeflow"))
TOY = ["data.train_size=500", "data.val_size=40", "data.test_size=41", "data.batch_size=32"]
QUICK = ["logger=none", "trainer.plots=false", "trainer.val_check_interval=1000"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `odeflow ...` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        self.capsys.readouterr()
        try:
            status = run([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *self.capsys.readouterr())

    def succeeds(self, *arguments):
        result = self(*arguments)
        assert result.status == 0, result.err
        return result

    def refuses(self, *arguments):
        """The one line of an input error."""
        result = self(*arguments)
        assert result.status == 2, result
        assert result.err.splitlines()[-1].startswith("error: ")
        assert "Error executing" not in result.err
        return result.err.splitlines()[-1]


def train(folder, *overrides, steps=2, plots=False):
    settings = [f"hydra.run.dir={folder}", f"trainer.max_steps={steps}", f"trainer.plots={plots}"]
    assert run(["train", *QUICK, *settings, *overrides]) == 0
    return Path(folder)


def metrics(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def read_csv(path, **options):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **options))


def make_table(path, rows=400):
    """Two kinds that differ in length; a rounded, an integer and a constant column."""
    rng = np.random.default_rng(0)
    is_long = rng.random(rows) < 0.5
    length = rng.normal(10 + 8 * is_long, 1).round(2)
    mass = (length * rng.lognormal(0, 0.1, rows)).round(4)
    columns = [length, mass, rng.poisson(2, rows), [7] * rows, np.where(is_long, "long", "short")]
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(
            [["length", "mass", "count", "site", "kind"], *zip(*columns, strict=True)]
        )
    return path


def make_images(folder, each=30):
    """Bright and dark 10 x 12 noise."""
    rng = np.random.default_rng(0)
    for name, level in (("bright", 150), ("dark", 0)):
        (folder / name).mkdir(parents=True)
        for index in range(each):
            pixels = rng.integers(level, level + 100, (10, 12), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    return folder


@contextmanager
def serving(folder):
    """A web server on loopback; yields its address."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
