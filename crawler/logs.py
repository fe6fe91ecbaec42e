"""The crawl's log: console or JSON lines, to stderr or a file. Nothing global is configured."""

import sys
from pathlib import Path
from typing import Any, TextIO

import structlog
from structlog.typing import EventDict, FilteringBoundLogger

from crawler.config.model import Settings
from crawler.errors import SettingsError
from crawler.text import printable

Log = FilteringBoundLogger


def _keep_as_text(_: Any, __: str, event: EventDict) -> EventDict:
    return {key: printable(v) if isinstance(v, str) else v for key, v in event.items()}


def open_log(settings: Settings) -> Log:
    stream: TextIO = sys.stderr
    if settings.log_file:
        try:
            stream = Path(settings.log_file).open("a", encoding="utf-8")  # noqa: SIM115
        except OSError as error:
            raise SettingsError(f"log_file: {settings.log_file}: {error.strerror}") from None
    processors: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _keep_as_text,
        structlog.processors.JSONRenderer()
        if settings.log_format == "json"
        else structlog.dev.ConsoleRenderer(colors=stream.isatty(), pad_event_to=0),
    ]
    if stream.isatty():
        # Clear the progress line first.
        processors.append(lambda _, __, line: "\r\x1b[K" + line)
    wrapper = structlog.make_filtering_bound_logger(settings.log_level)
    log: Log = structlog.wrap_logger(_Lines(stream), processors, wrapper).bind()
    return log


class _Lines:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def _write(self, line: str) -> None:
        try:
            self._stream.write(line + "\n")
            self._stream.flush()
        except OSError:
            pass  # a closed pipe or a full log disk must not end the crawl

    debug = info = warning = error = _write
