import click

from crawler.cli.output import database_option


@click.command()
@database_option
def command(database: str) -> None:
    """Other commands do what they need of this by themselves."""
    from crawler.cli.analysis import reading_analysed
    from crawler.store.tables import VIEWED_PARTS

    with reading_analysed(database, VIEWED_PARTS):
        pass
