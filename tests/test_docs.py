"""The manual is complete, and its examples run."""

import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from benchmarks.harness import ROOT
from benchmarks.interfaces import documented_queries
from crawler.cli import COMMANDS, crawler
from crawler.config.model import Settings


def page(name):
    return (ROOT / name).read_text()


@pytest.fixture
def checkout(cli):
    shutil.copytree(ROOT / "examples", cli.folder / "examples")
    shutil.copy(ROOT / "config.yaml", cli.folder)


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `(\w+)` \|", page("docs/settings.md"), re.MULTILINE)
    assert sorted(documented) == sorted(Settings.model_fields)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_its_flags_are_documented(name):
    manual = page("docs/commands.md") + page("docs/web.md")
    command = crawler.get_command(click.Context(crawler), name)
    own = [
        p
        for p in command.params
        if isinstance(p, click.Option) and p.name not in Settings.model_fields
    ]
    assert f"crawler {name}" in manual
    assert [
        p.opts[0] for p in own if not any(o in manual for o in [p.opts[0], *p.secondary_opts])
    ] == []


def test_links_between_pages_lead_somewhere():
    for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        targets = re.findall(r"\]\(([^)#:]+)[)#]", file.read_text())
        assert [target for target in targets if not (file.parent / target).exists()] == []


@pytest.mark.usefixtures("checkout")
def test_the_shipped_config_gives_the_readmes_tree_and_the_queries_run(cli):
    cli("run", "--config", "config.yaml")
    assert cli("report").stdout in page("README.md")
    answers = [cli.sql(sql) for sql in documented_queries()]
    assert len(answers) == 10 and sum(map(bool, answers)) >= 6


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize(
    ("code", "output"),
    re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page("docs/python.md"), re.DOTALL),
    ids=lambda text: str(len(text)),
)
def test_python_examples_print_what_the_manual_says(cli, code, output):
    run = subprocess.run(
        [sys.executable, cli.write("example.py", code)],
        cwd=cli.folder,
        capture_output=True,
        text=True,
    )
    assert (run.stdout, run.stderr) == (output, "")


def test_the_commands_in_the_readme_and_the_recipes_are_understood():
    text = page("README.md") + page("docs/recipes.md")
    lines = re.findall(r"^(?:- run: )?crawler ([^#&\n]*)", text, re.MULTILINE)
    assert len(lines) > 20
    for name, *arguments in map(shlex.split, lines):
        command = crawler.get_command(click.Context(crawler), name)
        command.make_context(name, arguments)


def test_help_shows_the_common_flags_first(cli):
    common, *others = cli("run", "--help").stdout.split("Common options:")[1].split("\n\n")
    assert all(flag in common for flag in ("--db", "--fresh", "--max-pages", "--render"))
    (limits,) = (group for group in others if group.startswith("Limits:"))
    assert "--max-size" in limits and "--max-size" not in common
