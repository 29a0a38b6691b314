"""odeflow sample: new rows or images, in the data's own columns and units."""

import math
import secrets
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from odeflow.cli.annotate import IMAGES_AT_ONCE, ROWS_AT_ONCE, annotate, number_columns
from odeflow.cli.console import typed_path
from odeflow.cli.stored import device, open_for_files, protect_inputs
from odeflow.data.images.files import SUFFIXES, tile, write_image
from odeflow.data.tables.reader import Table, open_table
from odeflow.data.tables.schema import Encoder, find_column
from odeflow.data.tables.writer import Columns, write_table
from odeflow.errors import InputError, check_positive
from odeflow.files import replacing
from odeflow.randomness import seeded
from odeflow.runs.trained import TrainedDensity, TrainedVAE


def run(options: Namespace, overrides: list[str]) -> None:
    stored, form = open_for_files(options.run, overrides, "sample", ["density", "vae"])
    protect_inputs(options.output, stored, options.given)
    trained = stored.trained(device())
    is_vae = isinstance(trained, TrainedVAE)
    count = (1 if options.given else 64 if is_vae else 1_000) if options.n is None else options.n
    check_positive("-n", count, whole=True)
    context = "" if is_vae else ", ".join(trained.context_columns)
    if bool(context) != bool(options.given):
        raise InputError(
            f"this density is conditioned on {context}: add --given FILE with those columns"
            if context
            else "--given needs a run that was trained with data.context"
        )
    with seeded(secrets.randbits(32) if options.seed is None else options.seed):
        if is_vae:
            _write_images(trained, count, options.output)
        elif options.given:
            count = _write_given(trained, open_table(options.given, form), count, options.output)
        else:
            write_table(options.output, trained.columns, _draw(trained, count))
    print(f"Wrote {count:,} samples to {typed_path(options.output)}")


def _draw(trained: TrainedDensity, count: int) -> Iterator[Columns]:
    with tqdm(total=count, unit=" rows", disable=None, leave=False) as bar:
        for start in range(0, count, ROWS_AT_ONCE):
            yield number_columns(rows := trained.sample(min(ROWS_AT_ONCE, count - start)))
            bar.update(len(rows))


def _write_given(trained: TrainedDensity, table: Table, repeat: int, output: Path) -> int:
    """The given rows, with samples in place of any modelled columns that they hold."""
    replaced = []
    for name in trained.columns:
        with suppress(InputError):
            replaced.append(find_column(table, name))
    return annotate(
        Encoder(table, trained.schema.context, trained.schema.width),
        lambda context: number_columns(trained.sample_encoded(len(context), context)),
        trained.columns,
        output,
        omit=replaced,
        repeat=repeat,
    )


def _write_images(trained: TrainedVAE, count: int, output: Path) -> None:
    """One sheet for a picture's name, one array for .npz or .npy, or else a folder of PNGs."""
    suffix = output.suffix.lower()
    if suffix in SUFFIXES:
        write_image(tile(trained.sample(count).numpy(), math.ceil(math.sqrt(count))), output)
    elif suffix in (".npz", ".npy"):
        images = trained.sample(count).numpy()
        with replacing(output) as partial, partial.open("wb") as file:
            np.save(file, images) if suffix == ".npy" else np.savez(file, images=images)
    elif suffix or (output.exists() and any(output.iterdir())):
        raise InputError(
            f"{output} must be a picture, an .npz or .npy file, or a new or empty folder"
        )
    else:
        for start in tqdm(range(0, count, IMAGES_AT_ONCE), disable=None, leave=False):
            for number, image in enumerate(
                trained.sample(min(IMAGES_AT_ONCE, count - start)), start
            ):
                write_image(image.numpy(), output / f"{number:0{len(str(count))}}.png")
