from typing import Any

import click

from crawler.cli.crawling import Runner, crawl_flags, prune_option
from crawler.cli.flags import given_values
from crawler.cli.help import GroupedCommand
from crawler.jobs.job import mirror_job


@crawl_flags
@click.command(cls=GroupedCommand)
@click.argument("url")
@click.argument("folder", metavar="DIR")
@click.option("--convert/--no-convert", default=True, help="make links work from file://")
@prune_option
def command(url: str, folder: str, convert: bool, prune: bool, **flags: Any) -> int:
    """Files go under DIR/HOST/. Run it again to go on, or to restore deleted files."""
    if flags["database"]:
        raise click.UsageError("a mirror's database is always DIR/crawl.db")
    runner = Runner(flags)
    return runner.crawl(mirror_job(given_values(flags, (url,)), folder, convert, prune))
