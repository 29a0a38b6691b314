"""Share images among training, validation and test."""

import hashlib

import numpy as np
import torch

from odeflow.data.images.arrays import Images
from odeflow.data.splits import Rows, Splits, split_indices
from odeflow.errors import InputError


def split_images(
    given: dict[str, Images], labelled: bool, val_share: float, test_share: float, seed: int
) -> Splits:
    """A split that is not given comes out of the training images; copies stay on one side."""
    classes = _classes(given) if labelled else None
    parts = {name: _to_rows(images, classes) for name, images in given.items()}
    train, notes = parts["train"], []
    shares = [0.0 if "val" in parts else val_share, 0.0 if "test" in parts else test_share]
    digests = [hashlib.blake2b(pixels, digest_size=16).digest() for pixels in train.x.numpy()]
    if copies := len(digests) - len(set(digests)):
        notes.append(f"{copies:,} images repeat another; copies stay on one side of the split")
    strata = None if train.y is None else train.y.numpy()
    indices = split_indices(len(train.x), shares, seed, np.array(digests), strata)
    for name, index in zip(("train", "val", "test"), indices, strict=True):
        if name == "train" or name not in parts:
            parts[name] = train.take(index)
        if not len(parts[name].x):
            raise InputError(f"there are no {name} images: raise data.{name}_share")
    shape = list(train.x.shape[1:])
    notes.append("images: {} channel(s) of {} x {}".format(*shape))
    if classes:
        notes.append(f"{len(classes)} classes: {', '.join(classes[:20])}")
    schema = {"image": {"shape": shape, "classes": classes}}
    return Splits(parts["train"], parts["val"], parts["test"], schema, notes)


def _classes(given: dict[str, Images]) -> list[str]:
    found = {}
    for name, (_, labels) in given.items():
        if labels is None:
            raise InputError(
                "a classifier needs labels: a folder for each class, or a labels array"
            )
        found[name] = [str(label) for label in np.unique(labels)]
    for name, classes in found.items():
        if unseen := set(classes) - set(found["train"]):
            raise InputError(f"the {name} class {min(unseen)!r} has no training image")
    if len(found["train"]) < 2:
        raise InputError(f"a classifier needs two classes; found only {found['train']}")
    return found["train"]


def _to_rows(images: Images, classes: list[str] | None) -> Rows:
    pixels = torch.from_numpy(np.require(images.pixels, requirements=["C", "W"]))
    if classes is None or images.labels is None:
        return Rows(pixels)
    index = {name: number for number, name in enumerate(classes)}
    return Rows(pixels, torch.tensor([index[str(label)] for label in images.labels.ravel()]))
