from pathlib import Path
from typing import Any

import click

from crawler.cli.output import database_option, output_option, refuse_to_overwrite, write
from crawler.report.formats import FORMATS, ReportOptions, render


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
@click.option("--table", type=click.Choice(["pages", "links"]), default="pages", help="csv, json.")
def command(database: str, output: Path | None, format: str, **options: Any) -> None:
    """Reads only the database, and works during a crawl too."""
    from crawler.store.connect import reading

    refuse_to_overwrite(output, database)
    with reading(database) as db:
        write(render(db, format, ReportOptions(**options), output), output)
