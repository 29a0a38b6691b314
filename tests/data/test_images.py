import gzip
import hashlib
import shutil
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat
from support import make_images, serving

from odeflow import InputError
from odeflow.data.images import public
from odeflow.data.images.augmentation import Augmentation
from odeflow.data.images.files import read_image
from odeflow.data.images.folders import ImageSource
from odeflow.data.images.public import PublicImageSource

RNG = np.random.default_rng(0)


def test_a_folder_may_be_untidy(tmp_path):
    folder = make_images(tmp_path / "images")
    Image.new("RGBA", (50, 30), (200, 0, 0, 255)).save(folder / "dark" / "big.PNG")
    Image.new("CMYK", (12, 10)).save(folder / "bright" / "print.JPG")
    for stray in ("notes.txt", "dark/Thumbs.db", "dark/._0.png"):
        (folder / stray).write_text("not a picture")
    splits = ImageSource(folder, labelled=True).load()
    assert splits.schema["image"] == {"shape": [3, 10, 12], "classes": ["bright", "dark"]}
    assert sum(len(rows.x) for rows in (splits.train, splits.val, splits.test)) == 62
    (folder / "dark" / "cut.png").write_bytes((folder / "dark" / "0.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"cut\.png"):
        ImageSource(folder).load()


def test_depth_transparency_and_orientation_are_honoured(tmp_path):
    Image.fromarray(np.full((2, 2), 128 * 257, np.uint16)).save("deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save("clear.png")
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(np.array([[9, 0], [0, 0]], np.uint8)).save("turned.png", exif=exif)
    read = [
        read_image(tmp_path / f"{name}.png", (1, 2, 2))[0, 1, 1]
        for name in ("deep", "clear", "turned")
    ]
    assert read == [128, 255, 9]


def test_a_test_folder_is_kept_apart_and_validation_comes_from_training(tmp_path):
    make_images(tmp_path / "set" / "Train")
    make_images(tmp_path / "set" / "test", each=4)
    splits = ImageSource(tmp_path / "set", labelled=True).load()
    assert [len(rows.x) for rows in (splits.train, splits.val, splits.test)] == [54, 6, 8]
    assert splits.train.x[splits.train.y == 0].min() >= 150
    shutil.move("set/test/dark", "set/test/dim")
    with pytest.raises(InputError, match="'dim' has no training image"):
        ImageSource(tmp_path / "set", labelled=True).load()


def test_arrays_may_have_channels_last_and_lie_between_0_and_1():
    pixels, labels = RNG.integers(256, size=(40, 3, 6, 5), dtype=np.uint8), np.arange(40) % 2
    np.savez("a.npz", images=pixels, labels=labels)
    np.savez("b.npz", x_train=pixels.transpose(0, 2, 3, 1) / 255, y_train=labels[:, None])
    first, second = (ImageSource(name, labelled=True).load() for name in ("a.npz", "b.npz"))
    assert first.checksums() == second.checksums()


def test_mnist_is_downloaded_in_its_official_format(tmp_path, monkeypatch):
    pixels, labels = (
        RNG.integers(256, size=(60, 28, 28), dtype=np.uint8),
        np.arange(60, dtype=np.uint8) % 2,
    )
    checksums = {}
    for name in public.MNIST_CHECKSUMS:
        array = pixels if "images" in name else labels
        packed = gzip.compress(
            bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        )
        (tmp_path / f"{name}.gz").write_bytes(packed)
        checksums[name] = hashlib.sha256(packed).hexdigest()
    with serving(tmp_path) as address:
        monkeypatch.setattr(public, "MNIST_URLS", [f"{address}/gone/", f"{address}/"])
        monkeypatch.setattr(public, "MNIST_CHECKSUMS", checksums)
        test = PublicImageSource("mnist", labelled=True).load().test
    assert np.array_equal(test.x[:, 0], pixels)
    assert np.array_equal(test.y, labels)


def test_cifar_is_read_from_its_binary_archive(tmp_path):
    (tmp_path / "cifar-10-batches-bin").mkdir()
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        records = RNG.integers(256, size=(30, 3073), dtype=np.uint8)
        records[:, 0] = np.arange(30) % 10
        records.tofile(f"cifar-10-batches-bin/{name}.bin")
    with tarfile.open("cifar.tar.gz", "w:gz") as archive:
        archive.add("cifar-10-batches-bin")
    splits = PublicImageSource("cifar10", "cifar.tar.gz", labelled=True).load()
    assert np.array_equal(splits.test.x.flatten(1), records[:, 1:])
    assert splits.schema["image"]["classes"][splits.test.y[3]] == "cat"


def test_frey_has_the_thesis_split_from_either_format():
    faces = RNG.integers(256, size=(1965, 28, 20), dtype=np.uint8)
    np.savez("frey.npz", images=faces)
    savemat("frey.mat", {"ff": faces.reshape(1965, -1).T})
    first, second = (PublicImageSource("frey", name).load() for name in ("frey.npz", "frey.mat"))
    np.random.RandomState(123).shuffle(faces)
    assert first.checksums() == second.checksums()
    assert np.array_equal(first.val.x[:, 0], faces[1565:1765])


def test_augmentation_shifts_and_mirrors_each_image_on_its_own():
    image = torch.arange(25, dtype=torch.uint8).view(5, 5)
    results = Augmentation(crop=1, flip=True)(image.expand(300, 2, 5, 5), RNG)
    windows = [image[r : r + 3, c : c + 3] for r in range(3) for c in range(3)]
    expected = {tuple(w.flatten().tolist()) for window in windows for w in (window, window.flip(1))}
    assert set(map(tuple, results[:, 1, 1:4, 1:4].flatten(1).tolist())) == expected
