"""Summarise a sweep's runs in the manner of the thesis's tables."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev
from typing import NamedTuple

import yaml

from odeflow.errors import InputError
from odeflow.runs.folder import RunFolder, read_json

FIGURES = ("test/neg_elbo", "test/accuracy", "test/nll")
COSTS = {
    "NFE": "train/nfe",
    "NBE": "train/nbe",
    "iterations": "train/steps",
    "NTE": "train/nte",
    "seconds": "train/seconds",
}
# The limits between the performance classes of the thesis's Tables 5.12, 5.19 and 5.26.
THESIS_LIMITS = {"miniboone": (10.6, 11.0), "power": (-0.4, -0.25), "frey": (1740.0,)}
NUMERALS = ("I", "II", "III", "IV", "V", "VI")


class Job(NamedTuple):
    folder: RunFolder
    settings: dict[str, str]
    metrics: dict[str, float] | None


@dataclass
class Group:
    """The jobs that differ only in their seed."""

    settings: dict[str, str]
    jobs: list[Job]

    @property
    def label(self) -> str:
        return ", ".join(self.settings.values()) or "all"

    @property
    def finished(self) -> list[Job]:
        return [job for job in self.jobs if job.metrics is not None]

    def statistics(self, metric: str) -> tuple[float, float] | None:
        """The mean and the uncorrected standard deviation over the finished jobs."""
        found = ((job.metrics or {}).get(metric) for job in self.jobs)
        values = [value for value in found if value is not None]
        return (fmean(values), pstdev(values)) if values else None


class Sweep:
    def __init__(self, path: Path) -> None:
        folders = [RunFolder(file.parent) for file in path.rglob("job.json")]
        if not folders:
            raise InputError(f"there are no jobs under {path}: give the folder of a sweep (-m)")
        jobs = [_read_job(folder) for folder in sorted(folders, key=_job_order)]
        keys = dict.fromkeys(key for job in jobs for key in job.settings if key != "seed")
        self.keys = [key for key in keys if len({job.settings.get(key) for job in jobs}) > 1]
        groups: dict[tuple[str, ...], Group] = {}
        for job in jobs:
            settings = {key: job.settings.get(key, "") for key in self.keys}
            groups.setdefault(tuple(settings.values()), Group(settings, [])).jobs.append(job)
        self.groups = list(groups.values())
        headlines = (next(f for f in FIGURES if f in job.metrics) for job in jobs if job.metrics)
        self.figures = list(dict.fromkeys(headlines))

    def class_limits(self, figure: str) -> Sequence[float]:
        """The thesis's limits for its own data; otherwise thirds of the range of the means."""
        folders = [job.folder for group in self.groups for job in group.finished]
        names = {yaml.safe_load(f.config.read_text("utf-8"))["data"].get("name") for f in folders}
        if len(names) == 1 and (limits := THESIS_LIMITS.get(names.pop())):
            return limits
        means = [found[0] for group in self.groups if (found := group.statistics(figure))]
        return [min(means) + (max(means) - min(means)) * third / 3 for third in (1, 2)]

    def classes(self, figure: str, limits: Sequence[float]) -> dict[str, list[int]]:
        """For each value of each setting, how many groups fall in each class, best first."""
        counts: dict[str, Counter[int]] = {}
        for group in self.groups:
            if found := group.statistics(figure):
                rank = bisect_right(sorted(limits), found[0])
                rank = len(limits) - rank if figure == "test/accuracy" else rank
                for key, value in group.settings.items():
                    counts.setdefault(f"{key}={value}", Counter())[rank] += 1
        in_order = sorted(counts, key=lambda name: self.keys.index(name.partition("=")[0]))
        return {name: [counts[name][rank] for rank in range(len(limits) + 1)] for name in in_order}


def _job_order(folder: RunFolder) -> list[str]:
    return [part.zfill(12) for part in folder.path.parts]


def _read_job(folder: RunFolder) -> Job:
    pairs = (override.partition("=") for override in read_json(folder.job)["overrides"])
    settings = {key.lstrip("+"): value.strip("'") for key, _, value in pairs}
    return Job(folder, settings, read_json(folder.metrics) if folder.metrics.exists() else None)
