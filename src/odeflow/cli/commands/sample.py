"""odeflow sample: new rows or images, in the data's own columns and units."""

import secrets
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from odeflow.cli.annotate import ROWS_AT_ONCE, annotate, number_columns
from odeflow.cli.console import typed_path
from odeflow.cli.stored import device, open_for_files, protect_inputs
from odeflow.data.tables.reader import Table, open_table
from odeflow.data.tables.schema import Encoder, find_column
from odeflow.data.tables.writer import Columns, write_table
from odeflow.errors import InputError, check_positive
from odeflow.randomness import seeded
from odeflow.runs.trained import TrainedDensity


def run(options: Namespace, overrides: list[str]) -> None:
    stored, form = open_for_files(options.run, overrides, "sample", ["density", "vae"])
    protect_inputs(options.output, stored, options.given)
    trained = stored.trained(device())
    count = (1 if options.given else 1_000) if options.n is None else options.n
    check_positive("-n", count, whole=True)
    context = ", ".join(trained.context_columns)
    if bool(context) != bool(options.given):
        raise InputError(
            f"this density is conditioned on {context}: add --given FILE with those columns"
            if context
            else "--given needs a run that was trained with data.context"
        )
    with seeded(secrets.randbits(32) if options.seed is None else options.seed):
        if options.given:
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
