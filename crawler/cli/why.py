import click

from crawler.cli.output import database_option, write_lines


@click.command()
@click.argument("url")
@database_option
def command(url: str, database: str) -> None:
    """URL may be a path, such as /docs/."""
    from crawler.report.why import why
    from crawler.store.connect import reading

    with reading(database) as db:
        write_lines(why(db, url))
