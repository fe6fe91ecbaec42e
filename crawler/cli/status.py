import json
from dataclasses import asdict

import click

from crawler.cli.output import database_option, write, write_lines


@click.command()
@database_option
@click.option("--json", "as_json", is_flag=True, help="Write JSON.")
@click.option("--pending", is_flag=True, help="List the URLs that are left.")
def command(database: str, as_json: bool, pending: bool) -> None:
    """Works during a crawl too."""
    from crawler.report.status import read_status, status_lines
    from crawler.store.connect import reading
    from crawler.store.progress import pending_urls

    with reading(database) as db:
        if pending and not as_json:
            write(f"{url}\n" for url in pending_urls(db))
            return
        status = read_status(db)
        if as_json:
            extra = {"pending_urls": list(pending_urls(db))} if pending else {}
            write([json.dumps(asdict(status) | extra, indent=2), "\n"])
        else:
            lines = [
                f"{status.start_urls[0]}: {status.state}",
                *status_lines(status, in_full=True),
            ]
            write_lines(lines)
