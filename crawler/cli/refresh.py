from typing import Any

import click

from crawler.cli.crawling import Runner, continuation, crawl_flags, prune_option
from crawler.cli.help import GroupedCommand


@crawl_flags
@click.command(cls=GroupedCommand)
@prune_option
def command(prune: bool, **flags: Any) -> int:
    """Works on a finished crawl or mirror. `crawler diff` then shows what changed."""
    return Runner(flags).crawl(continuation("refresh", flags, prune))
