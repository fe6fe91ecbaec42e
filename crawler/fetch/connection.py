"""urllib3 connections that send targets byte for byte, to vetted addresses, under a watchdog."""

import socket
import threading
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import NameResolutionError, NewConnectionError
from urllib3.util.connection import create_connection

from crawler.fetch.answer import Answer
from crawler.fetch.guard import Guard
from crawler.fetch.watchdog import Watch
from crawler.urls import host_of, target_of


class Sending(threading.local):
    """The request that this thread is sending, for its connection to see."""

    url: str
    watch: Watch
    guard: Guard


sending = Sending()


class Connection(HTTPConnection):
    def request(self, method: str, *arguments: Any, **options: Any) -> None:
        # The target comes from `sending`, since requests and urllib3 rewrite its escapes.
        url = sending.url.replace(" ", "%20")
        target = url if self.proxy and self.proxy_is_forwarding else target_of(url)
        fields = {"Host": host_of(url), **options["headers"]}
        if body := options.get("body") or b"":
            fields["Content-Length"] = str(len(body))
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields.items())]
        if "\r" in (text := "".join(lines)) or "\n" in text:
            raise ValueError("a request header holds a line break")
        if self.sock is None:
            self.connect()
        # Through an https proxy, the connection's TLS is a layer over the real socket.
        self._method, sending.watch.sock = method, getattr(self.sock, "socket", self.sock)
        self.sock.sendall("\r\n".join([*lines, "\r\n"]).encode("latin-1") + body)

    def getresponse(self) -> Any:
        answer = Answer(self.sock)
        try:
            answer.read_head(self._method)
        except BaseException:
            answer.close()
            raise
        return answer

    def _new_conn(self) -> socket.socket:
        if self.proxy:
            sending.watch.sock = super()._new_conn()
            return sending.watch.sock
        try:
            addresses = sending.guard.allowed_addresses(host_of(sending.url))
        except (OSError, UnicodeError) as error:
            raise NameResolutionError(self.host, self, socket.gaierror(*error.args)) from error
        failure = None
        for address in addresses:
            try:
                options = self.socket_options
                return create_connection((address, self.port), self.timeout, None, options)
            except OSError as error:
                failure = error
        raise NewConnectionError(self, "cannot connect") from failure


class SecureConnection(Connection, HTTPSConnection):
    pass
