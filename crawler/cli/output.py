"""Where results and messages go."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from crawler.errors import CrawlerError
from crawler.files import write_atomically
from crawler.text import printable

_CLEAR_LINE = "\r\x1b[K"

database_option = click.option(
    "--db", "database", default="crawl.db", show_default=True, help="A file or a postgresql:// URL."
)
output_option = click.option(
    "--output", "-o", type=click.Path(path_type=Path), help="Write to this file, not stdout."
)


def say(message: str) -> None:
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def draw(line: str) -> None:
    """Replace the terminal's last line."""
    with suppress(OSError):
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def is_to_a_file(output: Path | None) -> bool:
    """Whether the result begins a file, and goes to no terminal or pipe."""
    if output:
        return output.is_file() or not output.exists()
    found = os.fstat(sys.stdout.fileno())
    return stat.S_ISREG(found.st_mode) and not found.st_size


def write(pieces: Iterable[str], output: Path | None = None) -> bool:
    """False if the reader has closed the pipe, which is no error."""
    if output:
        write_atomically(output, pieces)
        return True
    try:
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise CrawlerError(f"cannot write the output: {error.strerror}") from None
        return False
    return True


def write_lines(lines: Iterable[str], output: Path | None = None) -> None:
    """For people to read, so with nothing in them that a terminal would act on."""
    write((f"{printable(line)}\n" for line in lines), output)


def refuse_to_overwrite(output: Path | None, *databases: str | None) -> None:
    if output and any(name and output.resolve() == Path(name).resolve() for name in databases):
        raise click.UsageError(f"--output would overwrite the database {output}")
