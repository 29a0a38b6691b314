"""A user's own images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from odeflow.data.images import arrays
from odeflow.data.images.arrays import Images, as_images, read_arrays
from odeflow.data.images.files import Shape, find_images, read_image, usual_size
from odeflow.data.images.splitting import split_images
from odeflow.data.splits import Splits
from odeflow.errors import InputError, check_positive

MAX_SIDE = 512
MAX_BYTES = 8 * 2**30
SPLIT_FOLDERS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class ImageSource:
    """A folder, with a subfolder for each class if `labelled`, or an NPZ. Decoded once.

    The folder may first divide into train, val and test.

    Attributes:
        size: A side, or (height, width). By default the commonest size, at most 64 pixels long.
    """

    path: str | Path | None = None
    val_path: str | Path | None = None
    test_path: str | Path | None = None
    size: int | Sequence[int] | None = None
    val_share: float = 0.1
    test_share: float = 0.1
    split_seed: int = 0
    labelled: bool = False

    def load(self) -> Splits:
        if self.path is None:
            raise InputError("data=images needs a folder or an NPZ file: add data.path=...")
        paths = {"train": self.path, "val": self.val_path, "test": self.test_path}
        places = {name: Path(path).expanduser() for name, path in paths.items() if path}
        for place in places.values():
            if not (
                place.is_dir() or (place.is_file() and place.suffix.lower() in arrays.SUFFIXES)
            ):
                raise InputError(f"{place} is neither a folder nor an NPZ, NPY or MAT file")
        given = self._read_folders(places) if places["train"].is_dir() else self._read_files(places)
        return split_images(given, self.labelled, self.val_share, self.test_share, self.split_seed)

    def _size(self, usual: Shape) -> Shape:
        size = [self.size] * 2 if isinstance(self.size, int) else list(self.size or usual)
        for side in size:
            check_positive("data.size", side, whole=True)
        if len(size) != 2 or max(size) > MAX_SIDE:
            raise InputError(f"set data.size to a side or [height,width], {MAX_SIDE} at most")
        return size

    def _read_files(self, places: dict[str, Path]) -> dict[str, Images]:
        given = read_arrays(places.pop("train"))
        given |= {name: read_arrays(path)["train"] for name, path in places.items()}
        channels, *size = given["train"].pixels.shape[1:]
        shape = (channels, *self._size(size))
        return {
            name: Images(as_images(part.pixels, shape), part.labels) for name, part in given.items()
        }

    def _read_folders(self, places: dict[str, Path]) -> dict[str, Images]:
        inner = {
            SPLIT_FOLDERS.get(p.name.lower()): p for p in places["train"].iterdir() if p.is_dir()
        }
        if "train" in inner:
            del places["train"]
            places = {name: path for name, path in inner.items() if name} | places
        files = {name: find_images(folder) for name, folder in places.items()}
        for name, found in files.items():
            if not found:
                raise InputError(f"there are no images in {places[name]}")
        shape = (3, *self._size(usual_size(files["train"])))
        if sum(map(len, files.values())) * math.prod(shape) > MAX_BYTES:
            raise InputError("the images would take over 8 GiB of memory: lower data.size")
        labels = {name: self._labels(places[name], found) for name, found in files.items()}
        pixels = {name: _decode(found, shape) for name, found in files.items()}
        if all((image == image[:1]).all() for image in pixels["train"]):
            pixels = {name: part[:, :1] for name, part in pixels.items()}
        return {name: Images(pixels[name], labels[name]) for name in files}

    def _labels(self, folder: Path, paths: list[Path]) -> np.ndarray | None:
        if not self.labelled:
            return None
        if loose := [path for path in paths if path.parent == folder]:
            raise InputError(f"{loose[0]} is in no class folder: move it into one, or away")
        return np.array([path.parts[len(folder.parts)] for path in paths])


def _decode(paths: list[Path], shape: Shape) -> np.ndarray:
    pixels = np.empty((len(paths), *shape), dtype=np.uint8)
    for index, path in enumerate(tqdm(paths, unit=" images", disable=None, leave=False)):
        pixels[index] = read_image(path, shape)
    return pixels
