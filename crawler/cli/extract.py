from typing import Any

import click

from crawler.cli.flags import given_values
from crawler.cli.output import say, write_lines


@click.command()
@click.option("--db", "database", help="A file or a postgresql:// URL.  [default: crawl.db]")
@click.option("--config", "-c", metavar="FILE", help="A YAML file with `items` or `extract`.")
@click.option("--extract", multiple=True, metavar="NAME=SELECTOR", help="Values for each page.")
def command(**flags: Any) -> None:
    """It reads the stored pages, and sends no request. The selectors replace the crawl's own."""
    from crawler.cli.analysis import reading_analysed
    from crawler.config.load import build_settings
    from crawler.config.model import usable_cores
    from crawler.jobs.selectors import set_selectors
    from crawler.report.records import summary_lines, warnings

    values = given_values(flags)
    database = build_settings(values).database
    set_selectors(database, values, len(usable_cores()))
    with reading_analysed(database, ["item_rows"]) as db:
        write_lines(summary_lines(db))
        for line in warnings(db):
            say(line)
