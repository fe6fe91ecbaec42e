import json
import sys

import click

from crawler.cli.output import database_option, say, write
from crawler.text import printable

_BOLD = ("\x1b[1m", "\x1b[0m")
_STARS = ("**", "**")


@click.command()
@click.argument("words", nargs=-1, required=True)
@database_option
@click.option("--limit", "-n", type=click.IntRange(1, 10_000), default=10, help="So many pages.")
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each page.")
def command(words: tuple[str, ...], database: str, limit: int, as_json: bool) -> None:
    """A page must have all the words. Put a phrase in double quotes: '"tide tables" ferry'."""
    from crawler.cli.analysis import reading_analysed
    from crawler.report.search import PARTS, highlighted, search

    with reading_analysed(database, PARTS) as db:
        hits = search(db, " ".join(words), limit)
    if as_json:
        write(json.dumps(hit._asdict()) + "\n" for hit in hits)
        return
    marks = _BOLD if sys.stdout.isatty() else _STARS
    write(
        f"{printable(hit.title or '(no title)')}\n  {hit.url}\n  {highlighted(hit, *marks)}\n\n"
        for hit in hits
    )
    if not hits:
        say("No page has all of these words.")
