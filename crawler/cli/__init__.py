"""The command line. Each command's module is imported only when it is run."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from crawler.errors import CrawlerError
from crawler.text import printable

COMMANDS = {
    "run": "Crawl a site or a folder.",
    "resume": "Go on with a crawl that was stopped or killed.",
    "status": "Show progress, errors and what limits the rate.",
    "report": "Write a crawl as a tree, a graph, a page or an export.",
    "why": "Show how a URL was reached, or why it was not fetched.",
    "check": "Find broken links, assets and #fragments.",
    "audit": "Find what keeps a site from working well, for people and search.",
    "search": "Find the pages whose main text has some words.",
    "extract": "Apply selectors to a finished crawl.",
    "analyze": "Fill the views of text, records and findings, for SQL.",
    "mirror": "Make a copy of a site that browses offline.",
    "browse": "Serve a mirror on this machine.",
    "refresh": "Crawl again, downloading only what changed.",
    "diff": "Show what changed since the last crawl, or between two.",
    "copy": "Copy a crawl between SQLite and PostgreSQL.",
    "serve": "Serve a web page and an HTTP API.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"crawler.cli.{cmd_name}").command
        command.help = f"{COMMANDS[cmd_name]}\n\n{command.callback.__doc__ or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crawler")
def crawler() -> None:
    """Map a site, find its broken links, mirror it, and query it in SQL."""


def main() -> NoReturn:
    # Start-up makes many objects and no garbage, so the collector would only search in vain.
    gc.set_threshold(50_000, 20, 20)
    try:
        status = crawler(prog_name="crawler", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except CrawlerError as error:
        lines = map(printable, str(error).split("\n"))
        print("Error: " + "\n".join(lines), file=sys.stderr)
        status = error.exit_status
    except click.Abort:
        status = 130
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(status)
    gc.freeze()
    sys.exit(status)
