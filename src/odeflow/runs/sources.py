"""Load the data that a run's settings name."""

from importlib import import_module
from typing import Any

from odeflow.data.splits import Splits
from odeflow.data.toys import CLASSES, DENSITIES
from odeflow.errors import InputError, check_choice
from odeflow.runs.checkpoints import Config, Record
from odeflow.runs.plugins import construct, find_class

# Imported on demand, since each brings its own readers.
SOURCES = {
    **dict.fromkeys([*DENSITIES, *CLASSES], "toys.ToySource"),
    "table": "table.TableSource",
    **dict.fromkeys(["power", "miniboone"], "uci.BenchmarkSource"),
    "images": "images.folders.ImageSource",
    **dict.fromkeys(["mnist", "cifar10", "frey"], "images.public.PublicImageSource"),
}
# Keys of the data group that concern batches and not the source.
LOADER_KEYS = ("batch_size", "crop", "flip")
TABLE_DATA = ("table", "power", "miniboone")
IMAGE_DATA = ("images", "mnist", "cifar10", "frey")


def source_class(name: str) -> Any:
    module, _, attribute = SOURCES[check_choice("data", name, SOURCES)].rpartition(".")
    return getattr(import_module(f"odeflow.data.{module}"), attribute)


def load_splits(config: Config) -> Splits:
    data = config["data"]
    settings = {key: value for key, value in data.items() if key not in LOADER_KEYS}
    labelled = config["model"]["name"] in ("node", "resnet")
    if "_target_" in data:
        from pytorch_lightning import LightningDataModule

        from odeflow.data.foreign import drain

        make = find_class(data["_target_"], LightningDataModule)
        return drain(lambda: construct(make, settings, batch_size=1024), labelled)
    make = source_class(data["name"])
    return construct(
        make, settings, name=data["name"], seed=config["seed"], labelled=labelled
    ).load()


def reload_splits(record: Record) -> Splits:
    """The data of a stored run, wherever they are now, provided that they have not changed."""
    try:
        splits = load_splits(record.config)
    except InputError as error:
        raise InputError(f"{error}. If the run's data have moved, add data.path=NEW") from None
    changed = [name for name, sum_ in splits.checksums().items() if sum_ != record.checksums[name]]
    if changed:
        raise InputError(
            f"the {' and '.join(changed)} data differ from those of this run: point data.path "
            "at the original file, or use `odeflow score` or `odeflow predict` for new data"
        )
    return splits
