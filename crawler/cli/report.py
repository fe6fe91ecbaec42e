from pathlib import Path
from typing import Any

import click

from crawler.cli.output import (
    database_option,
    is_to_a_file,
    output_option,
    refuse_to_overwrite,
    say,
    write,
)
from crawler.report.formats import FORMATS, ReportOptions, parts_for, render


@click.command()
@database_option
@output_option
@click.option(
    "--format", "-f", type=click.Choice(list(FORMATS), case_sensitive=False), default="tree"
)
@click.option("--under", metavar="PATH", help="Only the pages below this path.")
@click.option("--max-depth", "--depth", type=click.IntRange(0), help="Only so many levels.")
@click.option("--show-backrefs", is_flag=True, help="tree: also links to pages shown elsewhere.")
@click.option("--max-nodes", type=click.IntRange(3), default=60, help="dot: fold above so many.")
@click.option("--full", is_flag=True, help="dot: every node and edge.")
@click.option(
    "--table", default="pages", help="csv, json: pages, links, audit, findings, json_ld, or items."
)
@click.option("--chunk-size", type=click.IntRange(100), default=2000, help="chunks: characters.")
@click.option("--changed", is_flag=True, help="markdown, chunks: only what the refresh changed.")
def command(database: str, output: Path | None, format: str, **given: Any) -> None:
    """Reads only the database, and works during a crawl too."""
    from crawler.cli.analysis import reading_analysed
    from crawler.report.records import warnings

    refuse_to_overwrite(output, database)
    options = ReportOptions(**given)
    with reading_analysed(database, parts_for(format, options)) as db:
        pieces = render(db, format, options, output, as_file=is_to_a_file(output))
        if FORMATS[format].writes_output:
            say("".join(pieces).strip())
        else:
            write(pieces, output)
        if "table" in FORMATS[format].options and options.table != "links":
            for line in warnings(db, options.table):
                say(line)
