"""What `odeflow.load` returns: a model together with the names and labels of its data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from odeflow.data.images.arrays import as_images
from odeflow.data.tables.arrays import encode_rows, has_names
from odeflow.data.tables.schema import Schema
from odeflow.errors import InputError, check_positive
from odeflow.flows.distribution import FlowDistribution
from odeflow.models.classifier import Classifier
from odeflow.models.density import DensityModel
from odeflow.models.vae import VAE
from odeflow.runs.checkpoints import Record


class TrainedDensity:
    """Takes data frames, dicts of columns, arrays or tensors, and returns float64 tensors.

    Attributes:
        columns: The names of the modelled columns, in the order of arrays and samples.
        context_columns: Likewise for a conditional density's context.
        model: The `DensityModel`, whose `flow` is the CNF.
    """

    def __init__(self, model: DensityModel, record: Record) -> None:
        self.model, self.config = model, record.config
        self.schema = Schema.from_dict(record.schema["table"])
        self.columns = [column.name for column in self.schema.columns]
        self.context_columns = [column.name for column in self.schema.context]

    def log_prob(self, x: Any, context: Any = None) -> Tensor:
        """Nats for each row; NaN if it lacks a value. Named data may hold their own context."""
        rows = encode_rows(x, self.schema.columns)
        if context is None and self.context_columns and has_names(x):
            context = x
        return self.score_encoded(rows, self._context(context, len(rows)))

    def sample(self, n: int, context: Any = None) -> Tensor:
        """n rows, given one context or n of them."""
        check_positive("n", n, whole=True, zero=True)
        return self.sample_encoded(n, self._context(context, n))

    def distribution(self, context: Any = None) -> FlowDistribution:
        """The density as a `torch.distributions.Distribution`, with a batch of contexts."""
        given = self._context(context, None)
        return FlowDistribution(self.score_encoded, self.sample_encoded, len(self.columns), given)

    def score_encoded(self, rows: Tensor, context: Tensor | None) -> Tensor:
        usable = rows[:, self.model.varying].isfinite().all(1) & _is_complete(context, len(rows))
        scores = rows.new_full((len(rows),), torch.nan, dtype=torch.float64)
        scores[usable] = self.model.log_prob(rows[usable], _take(context, usable))
        return scores

    def sample_encoded(self, n: int, context: Tensor | None) -> Tensor:
        usable = _is_complete(context, n)
        rows = torch.full((n, len(self.columns)), torch.nan, dtype=torch.float64)
        rows[usable] = self.model.sample(int(usable.sum()), _take(context, usable))
        return rows

    def _context(self, context: Any, rows: int | None) -> Tensor | None:
        if not self.context_columns and context is None:
            return None
        if context is None or not self.context_columns:
            wanted = ", ".join(self.context_columns) or "nothing"
            raise InputError(f"this density is conditioned on {wanted}; give the context to match")
        encoded = encode_rows(context, self.schema.context)
        if rows is None:
            return encoded.squeeze(0)
        if len(encoded) not in (1, rows):
            raise InputError(f"the context needs 1 or {rows} rows; got {len(encoded)}")
        return encoded.expand(rows, -1)


class TrainedClassifier:
    """Takes a table as `TrainedDensity` does, or a batch of images as an array or tensor.

    Attributes:
        classes: The labels, in the order of the probabilities.
    """

    def __init__(self, model: Classifier, record: Record) -> None:
        self.model, self.config = model, record.config
        image = record.schema.get("image")
        self.shape = image["shape"] if image else None
        self.schema = None if image else Schema.from_dict(record.schema["table"])
        self.columns = [column.name for column in self.schema.columns] if self.schema else []
        self.classes = image["classes"] if image else record.schema["table"]["target"]["categories"]

    def probabilities(self, x: Any) -> Tensor:
        """(examples, classes). A missing input is filled in; a row with none at all gives NaN."""
        encoded = encode_rows(x, self.schema.columns) if self.schema else _images(x, self.shape)
        return self.probabilities_encoded(encoded)

    def predict(self, x: Any) -> np.ndarray:
        """The likeliest label of each example, as text; empty where there is none."""
        probabilities = self.probabilities(x)
        choices = probabilities.argmax(1).masked_fill(probabilities[:, 0].isnan(), -1)
        return np.array([*self.classes, ""])[choices.cpu().numpy()]

    def probabilities_encoded(self, x: Tensor) -> Tensor:
        probabilities = self.model.log_probabilities(x).double().softmax(1)
        return probabilities.masked_fill(x.flatten(1).isnan().all(1, keepdim=True), torch.nan)


class TrainedVAE:
    """Takes batches of images, and returns uint8 tensors of (count, channels, height, width)."""

    def __init__(self, model: VAE, record: Record) -> None:
        self.model, self.config, self.shape = model, record.config, model.shape

    def log_prob(self, images: Any) -> Tensor:
        """Each image's importance-sampled log-likelihood, in nats."""
        return self.model.log_prob(_images(images, self.shape))

    def sample(self, n: int) -> Tensor:
        check_positive("n", n, whole=True)
        return self.model.sample(n)

    def reconstruct(self, images: Any) -> Tensor:
        return self.model.reconstruct(_images(images, self.shape))


def _images(images: Any, shape: Sequence[int] | None) -> Tensor:
    return torch.tensor(as_images(images.cpu() if isinstance(images, Tensor) else images, shape))


def _is_complete(context: Tensor | None, rows: int) -> Tensor:
    return torch.ones(rows, dtype=torch.bool) if context is None else context.isfinite().all(1)


def _take(context: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if context is None else context[rows]


TRAINED: dict[str, Callable[[Any, Record], Any]] = {
    "density": TrainedDensity,
    "classifier": TrainedClassifier,
    "vae": TrainedVAE,
}
