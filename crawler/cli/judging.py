"""What `check` and `audit` have in common: their flags, and the crawl that they judge."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

from crawler.cli.crawling import Runner, crawl_flags
from crawler.cli.flags import given_values
from crawler.cli.output import refuse_to_overwrite
from crawler.jobs.job import Job


class Judged(NamedTuple):
    """The crawl to judge, and what the flags say about the result."""

    database: str
    # Is given the URL that a finding is about, and its line for a baseline.
    is_ignored: Callable[[str, str], bool]
    # Set if the baseline is to be written.
    new_baseline: Path | None


def judging_flags(command: click.Command) -> click.Command:
    path = click.Path(path_type=Path)
    command.params += [
        click.Argument(["urls"], nargs=-1, metavar="[URL|FOLDER]..."),
        click.Option(["--all", "show_all"], is_flag=True, help="list every page, and fold nothing"),
        click.Option(["--ignore"], multiple=True, metavar="PATTERN", help="leave these URLs out"),
        click.Option(["--baseline"], type=path, help="a file of known failures"),
        click.Option(["--update-baseline"], is_flag=True, help="write today's to that file"),
        click.Option(
            ["--fresh"], is_flag=True, help="with a URL and --db: replace the crawl there"
        ),
    ]
    return crawl_flags(command)


@contextmanager
def crawl_to_judge(
    flags: dict[str, Any], defaults: dict[str, Any], output: Path | None
) -> Iterator[Judged]:
    """With start URLs it crawls afresh, by default into a temporary database."""
    from crawler.report.check import ignoring

    urls = flags.pop("urls")
    is_fresh = flags.pop("fresh")
    baseline = flags.pop("baseline")
    is_updating = flags.pop("update_baseline")
    if is_updating and not baseline:
        raise click.UsageError("--update-baseline needs --baseline FILE")
    is_ignored = ignoring(list(flags.pop("ignore")), None if is_updating else baseline)
    runner = Runner(flags)
    values = given_values(flags, urls)
    database = flags["database"] or values.get("database") or "crawl.db"
    refuse_to_overwrite(output, database)
    with tempfile.TemporaryDirectory() as folder:
        if urls or (values.get("start_urls") and not flags["database"]):
            database = flags["database"] or f"{folder}/check.db"
            job = Job("run", defaults | values | {"database": database}, is_fresh, must_be_new=True)
            if status := runner.crawl(job, summarise=False):
                raise click.exceptions.Exit(status)
        yield Judged(database, is_ignored, baseline if is_updating else None)
