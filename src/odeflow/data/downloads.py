"""Fetch a public data set once, and check it."""

import os
from collections.abc import Sequence
from pathlib import Path

import pooch

from odeflow.errors import InputError


def download(name: str, urls: Sequence[str], checksum: str | None) -> Path:
    """The cached file, from the first address that gives it with the right checksum."""
    folder = Path(os.environ.get("ODEFLOW_DATA_DIR") or pooch.os_cache("odeflow")).expanduser()
    failures = []
    for url in urls:
        try:
            return Path(pooch.retrieve(url, checksum, fname=name, path=folder, progressbar=True))
        except (OSError, ValueError) as error:
            cause = "wrong checksum" if isinstance(error, ValueError) else type(error).__name__
            failures.append(f"{url} ({cause})")
    raise InputError(f"could not download {', '.join(failures)}: fetch it and set data.path")
