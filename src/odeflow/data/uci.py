"""POWER and MINIBOONE as Papamakarios et al. prepared them for "Masked Autoregressive Flow"."""

import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from odeflow.data.downloads import download
from odeflow.data.splits import Rows, Splits
from odeflow.data.tables.schema import Column, Schema
from odeflow.errors import InputError, check_choice
from odeflow.files import replacing

URL = "https://zenodo.org/record/1161203/files/data.tar.gz"
CHECKSUM = "md5:9b9c9b0375315ad270eba4ce80c093ab"
RAW_COLUMNS = {"power": 8, "miniboone": 43}
POWER_NAMES = ["active_power", "voltage", "meter_1", "meter_2", "meter_3", "time"]


@dataclass(frozen=True)
class BenchmarkSource:
    """Rows in the benchmark's standardised units, with its split.

    Attributes:
        path: The set's `data.npy`, the benchmark's archive, or a folder it was unpacked in.
            Without it the archive is downloaded.
    """

    name: str
    path: str | Path | None = None
    url: str = URL
    checksum: str = CHECKSUM

    def load(self) -> Splits:
        check_choice("data", self.name, RAW_COLUMNS)
        rows = self._read().astype(np.float64)
        if rows.ndim != 2 or rows.shape[1] != RAW_COLUMNS[self.name] or len(rows) < 20:
            raise InputError(f"{self.name} has {RAW_COLUMNS[self.name]} columns; got {rows.shape}")
        names = [f"x{index + 1}" for index in range(rows.shape[1])]
        if self.name == "power":
            rows, names = _prepare_power(rows), POWER_NAMES
        seen = len(rows) - len(rows) // 10
        rows = ((rows - rows[:seen].mean(0)) / rows[:seen].std(0)).astype(np.float32)
        parts = np.split(rows, [seen - seen // 10, seen])
        train, val, test = (Rows(torch.from_numpy(part)) for part in parts)
        columns = [Column(name, index) for index, name in enumerate(names)]
        return Splits(train, val, test, {"table": Schema(columns, width=len(names)).to_dict()})

    def _read(self) -> np.ndarray:
        member = f"data/{self.name}/data.npy"
        try:
            if self.path is None:
                archive = download("maf_data.tar.gz", [self.url], self.checksum)
                path = archive.with_name(f"maf_{self.name}.npy")
                if not path.exists():
                    with replacing(path) as partial:
                        partial.write_bytes(_extract(archive, member))
            else:
                path = Path(self.path).expanduser()
            if path.is_dir():
                places = [path / member, path / self.name / "data.npy", path / "data.npy"]
                path = next(filter(Path.exists, places), places[-1])
            is_array = path.suffix == ".npy"
            return np.load(path if is_array else io.BytesIO(_extract(path, member)))
        except InputError:
            raise
        except (OSError, EOFError, ValueError, tarfile.TarError) as error:
            raise InputError(f"cannot read {member} from {self.path}: {error}") from None


def _extract(archive: Path, member: str) -> bytes:
    with tarfile.open(archive) as entries:
        for entry in entries:
            if entry.name.removeprefix("./") == member and (file := entries.extractfile(entry)):
                return file.read()
    raise InputError(f"{archive} does not hold {member}")


def _prepare_power(rows: np.ndarray) -> np.ndarray:
    """Shuffle, drop two columns and add noise. The order of the draws fixes the rows."""
    rng, n = np.random.RandomState(42), len(rows)
    rng.shuffle(rows)
    voltage, active, meters = 0.01 * rng.rand(n, 1), 0.001 * rng.rand(n, 1), rng.rand(n, 3)
    return np.delete(rows, [1, 3], axis=1) + np.hstack([active, voltage, meters, np.zeros((n, 1))])
