"""odeflow dashboard: the W&B workspace for these runs."""

import os
from argparse import Namespace

from odeflow.analysis.dashboard import SECTIONS, build_workspace
from odeflow.errors import InputError


def run(options: Namespace, overrides: list[str]) -> None:
    if overrides:
        raise InputError(f"dashboard does not take {overrides[0]}")
    if options.dry_run:
        for section, panels in SECTIONS.items():
            print(section)
            for panel in panels:
                against = f"against {panel.x}" if panel.x else "by solver.method"
                print(f"  {panel.title}: {', '.join(panel.y)} {against}")
        return
    from odeflow.training.tracking import has_api_key

    entity = options.entity or os.environ.get("WANDB_ENTITY")
    if not (entity and has_api_key()) or os.environ.get("WANDB_MODE", "online") != "online":
        raise InputError(
            "saving a workspace needs W&B online, WANDB_API_KEY and --entity; --dry-run prints it"
        )
    print(build_workspace(entity, options.project).save().url)
