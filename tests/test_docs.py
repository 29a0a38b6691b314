"""The manual's examples run, and what it names exists."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from support import QUICK, ROOT, metrics

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
PROGRAMS = [code for kind, code in BLOCKS if kind == "python" and not code.startswith("# own/")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_an_example_runs_and_its_assertions_hold(program, table, density_run):
    shutil.copy(table, "rows.csv")
    shutil.copytree(density_run, "outputs/my-run")
    assert "assert " in program
    Path("example.py").write_text(program)
    runpy.run_path("example.py")


def test_a_users_own_field_and_data_plug_in(odeflow_command, monkeypatch):
    for _, code in BLOCKS:
        if named := re.match(r"# (own/\S+)", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code)
    (command,) = (code for kind, code in BLOCKS if kind == "sh")
    monkeypatch.syspath_prepend("own")
    odeflow_command.succeeds(*shlex.split(command)[2:], *QUICK, "hydra.run.dir=run")
    assert metrics("run")["parameters"] == 3 * 16 + 16 + 16 * 3 + 3
    odeflow_command.succeeds("evaluate", "run")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_keys_exist(page):
    text = page.read_text("utf-8")
    links = re.findall(r"\]\(([\w./-]+)[#)]", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    options = re.findall(r"\b(experiment|sweep|solver|dynamics|data|model)=(\w+)", text)
    known = {(path.parent.name, path.stem) for path in (ROOT / "conf").rglob("*.yaml")}
    assert {pair for pair in options if pair[1] not in ("NAME", "mine", "solver")} <= known


def test_every_variable_that_is_read_is_in_the_example_file():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    read = set(re.findall(r'environ(?:\.get\(|\.setdefault\(|\[)"(\w+)"', source))
    assert len(read) > 5
    assert read <= set(re.findall(r"\w+", (ROOT / ".env.example").read_text()))
