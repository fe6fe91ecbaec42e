from typing import Any

import click

from crawler.cli.crawling import Runner, continuation, crawl_flags, prune_option
from crawler.cli.help import GroupedCommand


@crawl_flags
@click.command(cls=GroupedCommand)
@click.option("--retry-failed", is_flag=True, help="try the failed URLs again")
@prune_option
def command(retry_failed: bool, prune: bool, **flags: Any) -> int:
    """Settings come from the database. Flags change them, and --exclude adds to them."""
    runner = Runner(flags)
    job = continuation("resume", flags, prune)
    job.retry_failed = retry_failed
    return runner.crawl(job)
