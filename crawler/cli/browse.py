from pathlib import Path

import click

from crawler.cli.output import say


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def command(folder: Path, port: int) -> None:
    """Browsers load no module, no data and no SVG sprite from a file. Ctrl-C ends it."""
    from crawler.mirror.server import open_server

    server, url = open_server(folder, port)
    with server:
        say(f"Serving {url}")
        server.serve_forever()
