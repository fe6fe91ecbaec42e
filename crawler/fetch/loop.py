"""The one thread that drives libcurl.

All transfers share one multi handle, and so one pool of connections and one copy of the trusted
certificates. A handle for each thread would take 20 ms and 750 kB to load its own copy.
"""

import os
import selectors
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

import pycurl

# Is given libcurl's error code and message, while the handle can still be asked for details.
OnEnd = Callable[[int, str], None]

_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class CurlLoop:
    """Owns the connections, and each handle from `start` until it ends.

    Any thread may call its public methods. libcurl is not thread-safe, so they only leave an order
    for the loop's own thread.
    """

    def __init__(self, most_connections: int) -> None:
        self._sockets = selectors.DefaultSelector()
        self._watched: set[int] = set()
        # A byte in this pipe wakes the thread from its wait for the sockets.
        self._bell, self._bell_push = os.pipe()
        self._sockets.register(self._bell, selectors.EVENT_READ)
        self._multi = pycurl.CurlMulti()
        # Beyond this number, the connection that has been idle longest is closed.
        self._multi.setopt(pycurl.M_MAXCONNECTS, most_connections)
        # One request at a time on a connection, in HTTP/2 too. A shared one that went silent would
        # never be free to be closed, and would take every retry as well.
        self._multi.setopt(pycurl.M_PIPELINING, pycurl.PIPE_NOTHING)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch_socket)
        self._running: dict[pycurl.Curl, OnEnd] = {}
        self._orders: deque[Callable[[], None]] = deque()
        self._needs_bell = False
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="libcurl", daemon=True)
        self._thread.start()

    def start(self, curl: pycurl.Curl, on_end: OnEnd) -> None:
        self.call_soon(partial(self._start, curl, on_end))

    def resume(self, curl: pycurl.Curl) -> None:
        """Go on with a transfer that paused itself."""
        self.call_soon(partial(self._resume, curl))

    def cancel(self, curl: pycurl.Curl, distrust_connection: bool = False) -> None:
        self.call_soon(partial(self._cancel, curl, distrust_connection))

    def close(self) -> None:
        """End every transfer, every connection and the thread."""
        self.call_soon(self._stop)
        self._thread.join()
        self._sockets.close()
        os.close(self._bell)
        os.close(self._bell_push)

    def call_soon(self, order: Callable[[], None]) -> None:
        """Run this in the loop's thread, once the sockets that are ready have been served."""
        self._orders.append(order)
        if self._needs_bell:
            self._needs_bell = False
            os.write(self._bell_push, b"!")

    # All that follows runs in the loop's thread.

    def _run(self) -> None:
        while not self._closing:
            self._serve_sockets()
            self._end_finished()
            while self._orders:
                self._orders.popleft()()
        for curl in list(self._running):
            self._cancel(curl, distrust_connection=True)
        self._multi.close()

    def _serve_sockets(self) -> None:
        # In milliseconds, and -1 is no limit.
        wait = self._multi.timeout()
        if wait == 0:
            # A transfer was added or resumed, or one of libcurl's timers has run out.
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
            self._end_finished()
            wait = self._multi.timeout()
        # Set before looking for orders, so that one which comes just after rings the bell.
        self._needs_bell = True
        if self._orders:
            wait = 0
        ready = self._sockets.select(None if wait < 0 else wait / 1000)
        self._needs_bell = False
        for key, _ in ready:
            if key.fd == self._bell:
                os.read(self._bell, 256)
            else:
                self._multi.socket_action(key.fd, 0)

    def _watch_socket(self, wish: int, descriptor: int, _multi: object, _data: object) -> None:
        """libcurl says what it waits for on a socket."""
        if descriptor in self._watched:
            self._watched.remove(descriptor)
            self._sockets.unregister(descriptor)
        if wish in _EVENTS:
            self._watched.add(descriptor)
            self._sockets.register(descriptor, _EVENTS[wish])

    def _start(self, curl: pycurl.Curl, on_end: OnEnd) -> None:
        self._running[curl] = on_end
        self._multi.add_handle(curl)

    def _resume(self, curl: pycurl.Curl) -> None:
        if curl in self._running:
            try:
                curl.pause(pycurl.PAUSE_CONT)
            except pycurl.error as error:
                self._end(curl, *error.args)

    def _cancel(self, curl: pycurl.Curl, distrust_connection: bool) -> None:
        if curl in self._running:
            curl.setopt(pycurl.FORBID_REUSE, distrust_connection)
            self._end(curl, pycurl.E_ABORTED_BY_CALLBACK, "the request was cancelled")

    def _stop(self) -> None:
        self._closing = True

    def _end_finished(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            self._end(curl, pycurl.E_OK, "")
        for curl, code, message in failed:
            self._end(curl, code, message)

    def _end(self, curl: pycurl.Curl, code: int, message: str) -> None:
        self._multi.remove_handle(curl)
        on_end = self._running.pop(curl)
        on_end(code, message)
        curl.close()
