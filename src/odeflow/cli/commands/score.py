"""odeflow score: the input rows, in order, plus a log_prob column."""

from argparse import Namespace

from torch import Tensor

from odeflow.cli.annotate import annotate, number_columns
from odeflow.cli.console import typed_path
from odeflow.cli.stored import device, open_for_files, protect_inputs
from odeflow.data.tables.reader import open_table
from odeflow.data.tables.schema import Encoder
from odeflow.data.tables.writer import Columns


def run(options: Namespace, overrides: list[str]) -> None:
    stored, form = open_for_files(options.run, overrides, "score", ["density", "vae"])
    protect_inputs(options.output, stored, options.file)
    trained = stored.trained(device())
    schema, width = trained.schema, len(trained.columns)

    def score(values: Tensor) -> Columns:
        context = values[:, width:] if schema.context else None
        return number_columns(trained.score_encoded(values[:, :width], context).unsqueeze(1))

    columns = [*schema.columns, *schema.context]
    encoder = Encoder(open_table(options.file, form), columns, schema.width)
    rows = annotate(encoder, score, ["log_prob"], options.output)
    print(f"Wrote {rows:,} rows to {typed_path(options.output)}")
