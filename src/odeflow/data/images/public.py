"""MNIST, CIFAR-10 and the Frey faces, from their official files. None is read by unpickling."""

import gzip
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from odeflow.data.downloads import download
from odeflow.data.images.arrays import Images, read_arrays
from odeflow.data.images.splitting import split_images
from odeflow.data.splits import Rows, Splits
from odeflow.errors import InputError, check_choice

MNIST_URLS = [
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
]
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
CIFAR_URLS = ["https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"]
CIFAR_CHECKSUM = "md5:c32a1d4ab5d03f1284b67883e8d87530"
CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
FREY_URLS = [
    "https://cs.nyu.edu/~roweis/data/frey_rawface.mat",
    "https://cs.nyu.edu/home/people/in_memoriam/roweis/data/frey_rawface.mat",
]
FREY_COUNT, FREY_HELD_OUT, FREY_SEED = 1_965, 200, 123


@dataclass(frozen=True)
class PublicImageSource:
    """Without `path` the files are downloaded. Frey's split is fixed: 1,565, 200 and 200."""

    name: str
    path: str | Path | None = None
    val_share: float = 0.05
    split_seed: int = 0
    labelled: bool = False

    def load(self) -> Splits:
        path = None if self.path is None else Path(self.path).expanduser()
        if check_choice("data", self.name, ["mnist", "cifar10", "frey"]) == "frey":
            return _frey(path)
        try:
            given = _mnist(path) if self.name == "mnist" else _cifar10(path)
        except InputError:
            raise
        except (OSError, EOFError, ValueError, LookupError, tarfile.TarError) as error:
            raise InputError(f"cannot read {self.name}'s files from {path}: {error}") from None
        return split_images(given, self.labelled, self.val_share, 0.0, self.split_seed)


def _mnist(folder: Path | None) -> dict[str, Images]:
    arrays = []
    for name, checksum in MNIST_CHECKSUMS.items():
        if folder is None:
            path = download(f"{name}.gz", [f"{url}{name}.gz" for url in MNIST_URLS], checksum)
        else:
            path = folder / name if (folder / name).is_file() else folder / f"{name}.gz"
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        arrays.append(np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(shape))
    return {
        "train": Images(arrays[0][:, None], arrays[1]),
        "test": Images(arrays[2][:, None], arrays[3]),
    }


def _cifar10(path: Path | None) -> dict[str, Images]:
    path = path or download("cifar-10-binary.tar.gz", CIFAR_URLS, CIFAR_CHECKSUM)
    if path.is_dir():
        files = {file.name: file.read_bytes() for file in path.rglob("*_batch*.bin")}
    else:
        with tarfile.open(path) as archive:
            opened = ((Path(entry.name).name, archive.extractfile(entry)) for entry in archive)
            files = {name: file.read() for name, file in opened if file and name.endswith(".bin")}
    names = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
    given = {}
    for split, batches in names.items():
        if absent := [name for name in batches if name not in files]:
            raise InputError(
                f"{path} has no {absent[0]}: data=cifar10 reads the binary version; "
                "for folders of pictures use data=images"
            )
        records = np.frombuffer(b"".join(files[name] for name in batches), np.uint8).reshape(
            -1, 3073
        )
        labels = np.array(CIFAR_CLASSES.split())[records[:, 0]]
        given[split] = Images(records[:, 1:].reshape(-1, 3, 32, 32), labels)
    return given


def _frey(path: Path | None) -> Splits:
    # No checksum of this file is published, so only its shape can be checked.
    path = path or download("frey_rawface.mat", FREY_URLS, None)
    faces = read_arrays(path)["train"].pixels
    if faces.shape != (FREY_COUNT, 1, 28, 20):
        raise InputError(f"{path} holds {faces.shape}, not the Frey faces: use data=images")
    faces = faces[np.random.RandomState(FREY_SEED).permutation(FREY_COUNT)]
    parts = np.split(faces, [-2 * FREY_HELD_OUT, -FREY_HELD_OUT])
    train, val, test = (Rows(torch.from_numpy(part)) for part in parts)
    return Splits(train, val, test, {"image": {"shape": [1, 28, 20], "classes": None}})
