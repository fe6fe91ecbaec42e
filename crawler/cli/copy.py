import click

from crawler.cli.output import say
from crawler.text import counted


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def command(source: str, target: str) -> None:
    """Each is a file or a postgresql:// URL. TO must be new or empty. An unfinished crawl can be
    resumed there."""
    from crawler.store.copy import copy_crawl

    say(f"Copied {counted(copy_crawl(source, target), 'URL')}.")
