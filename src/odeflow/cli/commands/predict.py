"""odeflow predict: the input rows, in order, plus a prediction and the class probabilities."""

from argparse import Namespace

import pyarrow as pa
from torch import Tensor

from odeflow.cli.annotate import annotate, annotate_images, number_columns
from odeflow.cli.console import typed_path
from odeflow.cli.stored import device, open_for_files, protect_inputs
from odeflow.data.tables.reader import open_table
from odeflow.data.tables.schema import Encoder
from odeflow.data.tables.writer import Columns


def run(options: Namespace, overrides: list[str]) -> None:
    stored, form = open_for_files(options.run, overrides, "predict", ["classifier"])
    protect_inputs(options.output, stored, options.file)
    trained = stored.trained(device())
    classes = pa.array(trained.classes)

    def predict(x: Tensor) -> Columns:
        probabilities = trained.probabilities_encoded(x)
        choices = pa.array(
            probabilities.argmax(1).numpy(), mask=probabilities[:, 0].isnan().numpy()
        )
        return [classes.take(choices), *number_columns(probabilities)]

    names = ["prediction", *(f"probability_{name}" for name in trained.classes)]
    if trained.schema is None:
        rows = annotate_images(options.file, trained.shape, predict, names, options.output)
    else:
        table = open_table(options.file, form)
        encoder = Encoder(table, trained.schema.columns, trained.schema.width)
        rows = annotate(encoder, predict, names, options.output)
    print(f"Wrote {rows:,} rows to {typed_path(options.output)}")
