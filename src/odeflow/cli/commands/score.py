"""odeflow score: the input rows, in order, plus a log_prob column."""

from argparse import Namespace
from collections.abc import Callable

from torch import Tensor

from odeflow.cli.annotate import Compute, annotate, annotate_images, number_columns
from odeflow.cli.console import typed_path
from odeflow.cli.stored import device, open_for_files, protect_inputs
from odeflow.data.tables.reader import open_table
from odeflow.data.tables.schema import Encoder
from odeflow.runs.trained import TrainedVAE


def run(options: Namespace, overrides: list[str]) -> None:
    stored, form = open_for_files(options.run, overrides, "score", ["density", "vae"])
    protect_inputs(options.output, stored, options.file)
    trained = stored.trained(device())
    if isinstance(trained, TrainedVAE):
        score = _as_column(trained.model.log_prob)
        rows = annotate_images(options.file, trained.shape, score, ["log_prob"], options.output)
    else:
        schema, width = trained.schema, len(trained.columns)
        score = _as_column(
            lambda x: trained.score_encoded(x[:, :width], x[:, width:] if schema.context else None)
        )
        columns = [*schema.columns, *schema.context]
        encoder = Encoder(open_table(options.file, form), columns, schema.width)
        rows = annotate(encoder, score, ["log_prob"], options.output)
    print(f"Wrote {rows:,} rows to {typed_path(options.output)}")


def _as_column(log_prob: Callable[[Tensor], Tensor]) -> Compute:
    return lambda x: number_columns(log_prob(x).unsqueeze(1))
