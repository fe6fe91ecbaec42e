from typing import Any

import click

from crawler.cli.crawling import Runner, crawl_flags
from crawler.cli.flags import given_values
from crawler.cli.help import GroupedCommand
from crawler.cli.output import say
from crawler.jobs.job import Job


@crawl_flags
@click.command(cls=GroupedCommand)
@click.argument("urls", nargs=-1, metavar="[URL|FOLDER]...")
@click.option("--fresh", is_flag=True, help="replace the crawl that the database holds")
@click.option("--urls-from", metavar="FILE|DB", help="also fetch a list's or an old crawl's URLs")
@click.option("--replace-origin", metavar="[OLD=]NEW", help="move those URLs to another origin")
def command(
    urls: tuple[str, ...],
    fresh: bool,
    urls_from: str | None,
    replace_origin: str | None,
    **flags: Any,
) -> int:
    """Flags override the --config file. An unfinished crawl of the same site is resumed."""
    runner = Runner(flags)
    job = Job("run", given_values(flags, urls), fresh=fresh)
    if urls_from:
        from crawler.jobs.replay import add_listed_urls

        say(add_listed_urls(job, urls_from, replace_origin))
    elif replace_origin:
        raise click.UsageError("--replace-origin goes with --urls-from")
    return runner.crawl(job)
