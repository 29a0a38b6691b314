"""The checkpoint format: Lightning's, plus an `odeflow` entry that makes it stand alone."""

import io
import pickle
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from odeflow.errors import InputError
from odeflow.files import replacing

FORMAT_VERSION = 1
Config = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """All that a checkpoint says besides weights and training state, as plain values."""

    config: Config
    schema: dict[str, Any]
    checksums: dict[str, str]
    format: int = FORMAT_VERSION

    def add_to(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["odeflow"] = asdict(self)

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> "Record":
        return cls(**checkpoint["odeflow"])


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    # torch.save reports a full disk as an obscure RuntimeError, so Python does the writing.
    torch.save(checkpoint, buffer := io.BytesIO())
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Check and load a checkpoint, without running any code that it may hold."""
    try:
        # torch.load does not look at the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds more than plain values, so it is not loaded") from None
    except (zipfile.BadZipFile, RuntimeError, EOFError, ValueError):
        raise InputError(f"{path} is damaged; try the run's other checkpoint") from None
    if not isinstance(checkpoint, dict) or "odeflow" not in checkpoint:
        raise InputError(f"{path} is not a checkpoint of an odeflow run")
    if (version := checkpoint["odeflow"]["format"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}; this odeflow reads up to {FORMAT_VERSION}: upgrade it"
        )
    return checkpoint
