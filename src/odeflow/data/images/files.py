"""Find, decode and write image files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from odeflow.errors import InputError
from odeflow.files import replacing

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
DEFAULT_SIDE = 64
Shape = Sequence[int]


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def find_images(folder: Path) -> list[Path]:
    """Every image under a folder, in order of name. Hidden and other files are passed over."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(map(is_hidden, path.parts[len(folder.parts) :]))
        and path.is_file()
    )


def usual_size(paths: Sequence[Path]) -> tuple[int, int]:
    """The commonest (height, width), shrunk if its longer side is over `DEFAULT_SIDE`."""
    sample = paths[:: 1 + len(paths) // 50]
    width, height = Counter(_open(path).size for path in sample).most_common(1)[0][0]
    scale = min(1, DEFAULT_SIDE / max(width, height))
    return max(1, round(height * scale)), max(1, round(width * scale))


def read_image(path: Path, shape: Shape) -> np.ndarray:
    return conform(_open(path, shape), shape)


def conform(image: Image.Image, shape: Shape) -> np.ndarray:
    """An image of any size and mode as a uint8 array of (channels, height, width)."""
    channels, height, width = shape
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit values at 255 instead of scaling them.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray((np.asarray(image) * 255).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def to_picture(pixels: np.ndarray) -> Image.Image:
    """Channels other than three are shown by the first."""
    return Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])


def tile(images: np.ndarray, across: int) -> np.ndarray:
    """Many images as one, with a white line between them."""
    rows, (channels, height, width) = -(-len(images) // across), images.shape[1:]
    sheet = np.full((rows * across, channels, height + 1, width + 1), 255, dtype=np.uint8)
    sheet[: len(images), :, :height, :width] = images
    sheet = sheet.reshape(rows, across, *sheet.shape[1:]).transpose(2, 0, 3, 1, 4)
    return sheet.reshape(channels, rows * (height + 1), -1)[:, :-1, :-1]


def write_image(pixels: np.ndarray, path: Path) -> None:
    with replacing(path) as partial:
        to_picture(pixels).save(partial, Image.registered_extensions()[path.suffix.lower()])


def _open(path: Path, shape: Shape | None = None) -> Image.Image:
    try:
        with Image.open(path) as image:
            if shape:
                image.draft(None, (2 * max(shape[1:]),) * 2)  # A large JPEG decodes faster small.
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path} ({type(error).__name__})") from None
