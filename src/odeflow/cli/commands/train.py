"""odeflow train: hand the command line to Hydra, and turn its complaints into plain ones."""

import difflib
import os
import re
import sys
from argparse import Namespace
from importlib.resources import files
from unittest.mock import patch

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from odeflow.cli.jobs import PastHydra, run_job
from odeflow.cli.overrides import key_of, quote_override
from odeflow.errors import InputError

USUAL_DATA = {"node": "spheres", "resnet": "spheres", "vae": "frey"}
USUAL_MODEL = {
    **dict.fromkeys(["spheres", "crossing", "images", "mnist", "cifar10"], "node"),
    "frey": "vae",
}
LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_local": "slurm", "submitit_slurm": "slurm"}


def run(options: Namespace, overrides: list[str]) -> None:
    multirun = any(word in ("-m", "--multirun", "hydra.mode=MULTIRUN") for word in overrides)
    if not multirun and any(key_of(word) == "sweep" for word in overrides):
        raise InputError("a sweep needs -m: odeflow train -m sweep=NAME")
    if multirun and any(key_of(word) == "hydra.run.dir" for word in overrides):
        raise InputError("a sweep ignores hydra.run.dir: set hydra.sweep.dir")
    words = [quote_override(word, multirun) for word in [*_implied(overrides), *overrides]]
    # Hydra's parser takes overrides only in one unbroken run, so flags go after them.
    words.sort(key=lambda word: word.startswith("-") or ("=" not in word and word[:1] != "~"))
    application = hydra.main("pkg://odeflow.conf", "config", version_base="1.3")(run_job)
    # Hydra reads sys.argv, and prints errors itself unless told to raise them.
    with (
        patch.object(sys, "argv", ["odeflow", *words]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            application()
        except PastHydra as carrier:
            raise carrier.args[0] from None
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explain(error, overrides)) from None


def _implied(overrides: list[str]) -> list[str]:
    """The data that go with a model chosen alone, or the model that goes with the data."""
    typed = {key_of(word): word.partition("=")[2].split(",") for word in overrides}
    if "experiment" in typed or "sweep" in typed or {"model", "data"} <= typed.keys():
        return []
    if "model" in typed:
        group, options = "data", {USUAL_DATA.get(model) for model in typed["model"]}
    elif "data.target" in typed:
        group, options = "model", {"node"}
    else:
        group, options = "model", {USUAL_MODEL.get(data) for data in typed.get("data", ())}
    return [f"{group}={option}" for option in options if option and len(options) == 1]


def _explain(error: Exception, overrides: list[str]) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == "hydra/launcher" and option in LAUNCHER_EXTRAS:
            extra = LAUNCHER_EXTRAS[option]
            return f"the {option} launcher needs `pip install '.[{extra}]'` in odeflow's checkout"
        choices = [name for name in error.options or () if not name.startswith("_")]
        return f"there is no {group}={option}; choose from {', '.join(choices)}"
    if match := re.match(r"Could not override '([^']+)'", text):
        return _explain_key(match[1], dict(word.partition("=")[::2] for word in overrides))
    if match := re.search(r"Ambiguous value for argument '(.*)'", text):
        return f"{match[1]} has several values: add -m to sweep them, or put a list in [brackets]"
    return " ".join(text.split("\nSee https")[0].splitlines()[:2])


def _explain_key(key: str, typed: dict[str, str]) -> str:
    group, _, name = key.partition(".")
    conf = files("odeflow.conf")
    root = OmegaConf.create((conf / "config.yaml").read_text())
    known = {*map(str, root), *(entry.name for entry in conf.iterdir() if entry.is_dir())}
    if group in root and name:
        known = {f"{group}.{other}" for other in root[group]}  # type: ignore[index]
    elif (conf / group).is_dir() and name:
        texts = {
            entry.name.removesuffix(".yaml"): entry.read_text()
            for entry in (conf / group).iterdir()
        }
        keys = {option: re.findall(r"^(\w+):", text, re.M) for option, text in texts.items()}
        known = {f"{group}.{other}" for found in keys.values() for other in found}
        if key in known:
            bases = [option for option in keys if name in keys[option]]
            users = [
                o for o in sorted(texts) if o in bases or any(f"[{b}," in texts[o] for b in bases)
            ]
            chosen = f"{group}={typed[group]}" if group in typed else f"the default {group}"
            options = " or ".join([user for user in users if not user.startswith("_")][:6])
            return f"{key} does not apply to {chosen}; it belongs to {group}={options}"
    near = difflib.get_close_matches(key, known, 1)
    hint = f"did you mean {near[0]}?" if near else "`odeflow train --cfg job` lists the keys"
    return f"unknown key {key}; {hint}"
