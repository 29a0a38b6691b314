"""odeflow resume: carry on an interrupted run, in its own folder."""

import logging
from argparse import Namespace

from odeflow.cli.overrides import DATA_PATHS, parse_overrides
from odeflow.cli.session import carry_on, print_summary
from odeflow.runs.folder import RunFolder

log = logging.getLogger("odeflow")


def run(options: Namespace, overrides: list[str]) -> None:
    values = parse_overrides(overrides, [*DATA_PATHS, "strategy", "trainer.threads"], "resume")
    folder = RunFolder.existing(options.run)
    if folder.metrics.exists():
        log.info("this run is finished already")
    else:
        carry_on(folder, values)
    print_summary(folder)
