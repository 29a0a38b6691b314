"""Images that come as arrays: NPZ, NPY and MAT files, or a user's own."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from odeflow.data.images.files import Shape, conform, to_picture
from odeflow.errors import InputError

SUFFIXES = (".npz", ".npy", ".mat")
FREY_SHAPE = (28, 20)


class Images(NamedTuple):
    pixels: np.ndarray
    labels: np.ndarray | None = None


def as_images(array: Any, shape: Shape | None = None) -> np.ndarray:
    """From values in 0..255 or 0..1, with channels first, last or absent; resized to `shape`."""
    array = np.asarray(array)
    if array.ndim not in (3, 4) or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"expected a batch of images; got {array.dtype} of shape {array.shape}")
    if array.dtype != np.uint8:
        if not (array.min() >= 0 and array.max() <= 255):
            raise InputError("pixel values must lie between 0 and 255, or between 0 and 1")
        array = (array * (255.0 if array.max() <= 1 else 1.0)).round().astype(np.uint8)
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[3] < array.shape[1] and array.shape[1:] != tuple(shape or ()):
        array = array.transpose(0, 3, 1, 2)
    if shape is not None and array.shape[1:] != tuple(shape):
        if not {array.shape[1], shape[0]} <= {1, 3}:
            raise InputError(f"expected images of shape {tuple(shape)}; got {array.shape[1:]}")
        array = np.stack([conform(to_picture(pixels), shape) for pixels in array])
    return np.ascontiguousarray(array)


def read_arrays(path: Path) -> dict[str, Images]:
    """By split. The keys are `images` and `labels`, or Keras's `x_train`, `y_test` and so on."""
    stored = _load(path)
    found = {}
    for split in ("train", "val", "test"):
        names = [(f"x_{split}", f"y_{split}"), (f"{split}_images", f"{split}_labels")]
        names += [("images", "labels"), ("x", "y"), ("arr_0", "arr_1")] if split == "train" else []
        for pixels, labels in (pair for pair in names if pair[0] in stored):
            found[split] = Images(as_images(stored[pixels]), stored.get(labels))
            if labels in stored and stored[labels].size != len(stored[pixels]):
                raise InputError(f"{path}: {labels} must hold one label for each image")
    if "train" not in found:
        raise InputError(f"{path} has no array named images or x_train; it has {', '.join(stored)}")
    return found


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".mat":
            from scipy.io import loadmat

            stored = loadmat(path)
            # Frey's file holds one image in each column.
            return {"images": stored["ff"].T.reshape(-1, *FREY_SHAPE)} if "ff" in stored else stored
        stored = np.load(path, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return {"images": stored}
        with stored:
            return {name.lower(): stored[name] for name in stored}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as plain arrays: {str(error)[:80]}") from None
