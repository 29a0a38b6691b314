import os

import pytest
import torch
from hypothesis import settings
from support import Command, make_images, make_table, train

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ODEFLOW_DATA_DIR", str(tmp_path / "downloads"))
    torch.manual_seed(0)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def odeflow_command(capsys):
    return Command(capsys)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return make_table(tmp_path_factory.mktemp("table") / "table.csv")


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return make_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def density_run(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("density") / "run"
    return train(folder, "data=table", f"data.path={table}", steps=60, plots=True)


@pytest.fixture(scope="session")
def classifier_run(table, tmp_path_factory):
    data = ["data=table", f"data.path={table}", "data.target=kind"]
    return train(tmp_path_factory.mktemp("classifier") / "run", *data, steps=30, plots=True)


@pytest.fixture(scope="session")
def vae_run(images, tmp_path_factory):
    data = ["model=vae", "data=images", f"data.path={images}"]
    small = ["model.latent=3", "model.width=4", "model.samples=4", "dynamics.hidden=[8]"]
    return train(tmp_path_factory.mktemp("vae") / "run", *data, *small, steps=10, plots=True)
