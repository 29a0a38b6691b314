import hashlib
import math
import tarfile

import numpy as np
import pytest
import torch
from sklearn import datasets
from support import serving

from odeflow import InputError
from odeflow.data.module import DataModule
from odeflow.data.repeats import find_repeats
from odeflow.data.splits import split_indices
from odeflow.data.table import TableSource
from odeflow.data.toys import DENSITIES, ToySource, eight_gaussians_log_prob
from odeflow.data.uci import BenchmarkSource


def test_the_thesis_test_set_is_the_published_one():
    x = ToySource(train_size=10, test_size=1000, thesis_test=True).load().test.x
    assert x[:2].flatten().tolist() == pytest.approx(
        [-2.0713274, -2.0905228, -0.43270135, -2.795194]
    )
    assert -eight_gaussians_log_prob(x).mean() == pytest.approx(2.8469, abs=1e-4)


def test_eight_gaussians_have_their_entropy():
    x = ToySource(train_size=200_000).load().train.x
    assert -eight_gaussians_log_prob(x).mean() == pytest.approx(2.832, abs=0.006)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("moons", lambda n: datasets.make_moons(n, noise=0.1, random_state=0)[0] * 2 + [-1, -0.2]),
        (
            "circles",
            lambda n: datasets.make_circles(n, factor=0.5, noise=0.08, random_state=0)[0] * 3,
        ),
        (
            "swissroll",
            lambda n: datasets.make_swiss_roll(n, noise=1, random_state=0)[0][:, [0, 2]] / 5,
        ),
    ],
)
def test_toys_match_scikit_learns(name, make):
    ours, theirs = (
        np.histogram2d(*points.T, bins=12, range=[[-4, 4]] * 2)[0] / 100_000
        for points in (DENSITIES[name](np.random.default_rng(0), 100_000), make(100_000))
    )
    assert np.abs(ours - theirs).sum() < 0.04


@pytest.mark.parametrize("name", DENSITIES)
def test_the_seed_changes_the_training_points_only(name):
    first, second = (ToySource(name, 50, 20, 20, seed=seed).load().checksums() for seed in (0, 1))
    assert first["train"] != second["train"]
    assert first["test"] == second["test"] != first["val"]


def test_copies_stay_on_one_side_and_chance_repeats_do_not():
    rng = np.random.default_rng(0)
    np.save("copies.npy", np.repeat(rng.normal(size=(100, 3)), 3, axis=0))
    splits = TableSource(path="copies.npy").load()
    train, val, test = (
        set(map(tuple, rows.x.tolist())) for rows in (splits.train, splits.val, splits.test)
    )
    assert len(train | val | test) == len(train) + len(val) + len(test) == 100
    assert "200 rows repeat an earlier row; copies stay on one side of the split" in splits.notes
    assert find_repeats(rng.integers(20, size=(300, 2)).astype(float)).groups is None


def test_a_split_shares_out_each_class():
    classes = np.repeat([0, 1], [180, 20])
    parts = split_indices(200, [0.1, 0.2], 0, classes=classes)
    assert [np.bincount(classes[part]).tolist() for part in parts] == [[126, 14], [18, 2], [36, 4]]


def test_batches_cover_every_row_each_epoch_and_resume_in_the_middle():
    source = ToySource(train_size=10)
    module = DataModule(source, batch_size=4, epoch_steps=5)
    drawn = torch.cat([rows.x for rows in module.train_dataloader()])
    for epoch in drawn.split(10):
        assert sorted(epoch.tolist()) == sorted(module.splits.train.x.tolist())
    resumed = DataModule(source, batch_size=4)
    resumed.load_state_dict({"batches_drawn": 2})
    assert torch.equal(next(iter(resumed.train_dataloader())).x, drawn[8:12])


@pytest.fixture
def archive(tmp_path):
    """Files of the benchmark's layout, with made-up rows."""
    for name, width in (("power", 8), ("miniboone", 43)):
        (tmp_path / "data" / name).mkdir(parents=True)
        np.save(
            tmp_path / "data" / name / "data.npy",
            np.random.default_rng(0).normal(size=(1005, width)),
        )
    with tarfile.open("data.tar.gz", "w:gz") as packed:
        packed.add("data")
    return tmp_path / "data.tar.gz"


def test_power_is_prepared_as_the_benchmark_says(archive):
    rng, raw = np.random.RandomState(42), np.load("data/power/data.npy")
    raw = raw[rng.permutation(1005)][:, [0, 2, 4, 5, 6, 7]]
    raw[:, 1] += 0.01 * rng.rand(1005)
    raw[:, 0] += 0.001 * rng.rand(1005)
    raw[:, 2:5] += rng.rand(1005, 3)
    expected = (raw - raw[:905].mean(0)) / raw[:905].std(0)
    for path in (archive, archive.parent, "data/power/data.npy"):
        splits = BenchmarkSource("power", path).load()
        assert [len(rows.x) for rows in (splits.train, splits.val, splits.test)] == [815, 90, 100]
        np.testing.assert_allclose(splits.test.x, expected[905:], atol=1e-6)


def test_a_download_is_checked_and_cached(archive):
    checksum = f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"
    with serving(archive.parent) as address:
        with pytest.raises(InputError, match="wrong checksum"):
            BenchmarkSource("miniboone", url=f"{address}/data.tar.gz").load()
        source = BenchmarkSource("miniboone", url=f"{address}/data.tar.gz", checksum=checksum)
        first = source.load()
    assert source.load().checksums() == first.checksums()
    assert math.isclose(
        torch.cat([first.train.x, first.val.x]).std(0, correction=0).mean(), 1, abs_tol=1e-5
    )
