import signal
import socket
from pathlib import Path

import click

from crawler.cli.output import say
from crawler.errors import CrawlerError, SettingsError, missing_extra


@click.command()
@click.option("--db", "database", metavar="FILE", help="Open this existing crawl too.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default="crawls",
    show_default=True,
    help="The folder for the crawls.",
)
@click.option(
    "--max-jobs",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    help="Crawls that may run at once.",
)
@click.option("--token", envvar="CRAWLER_TOKEN", show_envvar=True, help="Needed off loopback.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A DNS name of this server.")
@click.option("--allow-private", is_flag=True, help="Off loopback, still crawl private addresses.")
def command(
    database: str | None,
    host: str,
    port: int,
    data: Path,
    max_jobs: int,
    token: str | None,
    allow_host: tuple[str, ...],
    allow_private: bool,
) -> int:
    """Crawls that were running go on when it is started again."""
    try:
        import uvicorn

        from crawler.web.app import create_app
    except ImportError:
        raise missing_extra("serve", "web") from None
    from crawler.store.connect import open_crawl
    from crawler.store.locks import run_lock
    from crawler.web.access import Access, is_loopback

    if database:
        open_crawl(database).close()
    # A name of its own means that a proxy brings requests from elsewhere.
    is_public = not is_loopback(host) or bool(allow_host)
    if is_public and not token:
        raise SettingsError("off loopback a token is needed: set CRAWLER_TOKEN, or give --token")
    try:
        data.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise CrawlerError(
            f"cannot serve {data} on {host}, port {port}: {error.strerror}"
        ) from None
    app = create_app(
        data, Access(host, token, allow_host), max_jobs, is_public and not allow_private, database
    )
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    received: list[int] = []
    # Uvicorn raises the signal again once it has shut down.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    with run_lock(str(data / "server"), f"another server uses {data}; choose a folder with --data"):
        say(f"Serving http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        server.run([listener])
    return 128 + received[0] if received else 0
