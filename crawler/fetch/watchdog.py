"""Ends requests that outlive their deadline. A server that drips bytes never trips a timeout."""

import socket
import threading
import time
from contextlib import suppress


class Watch:
    __slots__ = ("deadline", "expired", "sock")

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.sock: socket.socket | None = None
        # A socket that was shut can look like the clean end of a body, so this must be checked.
        self.expired = False


class Watchdog:
    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()

    def watch(self, seconds: float) -> Watch:
        watch = Watch(time.monotonic() + seconds)
        with self._lock:
            self._watches.add(watch)
            # Started late, because the process that makes a fetcher has yet to fork.
            if not self._thread:
                self._thread = threading.Thread(target=self._patrol, daemon=True)
                self._thread.start()
        return watch

    def release(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)

    def stop(self) -> None:
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._stopping.clear()
            self._thread = None

    def _patrol(self) -> None:
        while not self._stopping.wait(0.1):
            now = time.monotonic()
            with self._lock:
                for watch in self._watches:
                    if watch.deadline < now and watch.sock:
                        watch.expired = True
                        with suppress(OSError):
                            # Not SSLSocket's own method, which would upset the reading thread.
                            socket.socket.shutdown(watch.sock, socket.SHUT_RDWR)
