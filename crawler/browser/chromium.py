"""A Chromium process, and the DevTools protocol over its pipes.

Libraries for this go through a second process or a port that other users can reach. Over pipes a
page costs much less, and Chromium ends as soon as the worker does, however that happens.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from crawler.config.model import usable_cores
from crawler.errors import CrawlerError, PageError

Message = dict[str, Any]
# Is given an event's name and parameters, in the reader's thread. It must not wait.
Listener = Callable[[str, Message], None]

_UNWANTED_FEATURES = (
    # A tab keeps its process and its frame from page to page.
    "BackForwardCache",
    "RenderDocument",
    "ProactivelySwapBrowsingInstance",
    "SpareRendererForSitePerProcess",
    # These would start work that no page needs.
    "OptimizationHints",
    "MediaRouter",
    "Translate",
    "PaintHolding",
    "InitialWebUI",
    "WebUIReloadButton",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # The crawl decides where a request may go.
    "HttpsUpgrades",
    "LocalNetworkAccessChecks",
)
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Whatever is not a page's request, such as a WebSocket or a prefetch, leads nowhere.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--block-new-web-contents",
    # No tab is ever in the background.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-hang-monitor",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-gpu",
    "--disable-sync",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    "--mute-audio",
    "--no-first-run",
    "--no-startup-window",
    "--password-store=basic",
    "--use-mock-keychain",
)
# Chromium wants its pipes as files 3 and 4. The shell outlives it, to remove its profile.
_WRAPPER = """
profile=$1; shift
"$@" --user-data-dir="$profile" 3<&0 4>&1 </dev/null 1>&2
rm -rf "$profile"
"""
_LONGEST_START = 60
_LONGEST_COMPLAINT = 600
_READ_SIZE = 1 << 20


class BrowserError(PageError):
    """A tab or the browser has crashed, hangs, or has refused a command."""

    def __init__(self, message: str) -> None:
        super().__init__("render", message)


class Chromium:
    """Owns the process, and the thread that reads its replies and events. Any thread may call it.

    A tab has a session, which its commands and events carry.
    """

    def __init__(self, program: str) -> None:
        self.is_alive = True
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._write_lock = threading.Lock()
        self._awaited: dict[int, tuple[str | None, Future[Message]]] = {}
        self._listeners: dict[str, Listener] = {}
        self._profile = tempfile.mkdtemp(prefix="crawler-chromium-")
        with tempfile.TemporaryFile() as complaints:
            self._process = _start(program, self._profile, complaints.fileno())
            threading.Thread(target=self._read, daemon=True).start()
            try:
                self.call("Browser.getVersion", timeout=_LONGEST_START)
            except BrowserError:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()[-_LONGEST_COMPLAINT:]
                raise CrawlerError(
                    f"cannot start {program}: {said or 'it gave no answer'}"
                ) from None

    def send(self, method: str, session: str | None = None, **parameters: Any) -> Future[Message]:
        """The future gives the result, or raises BrowserError."""
        id = next(self._ids)
        reply: Future[Message] = Future()
        with self._lock:
            if not self.is_alive or (session and session not in self._listeners):
                reply.set_exception(BrowserError("the tab has gone"))
                return reply
            self._awaited[id] = (session, reply)
        message = {"id": id, "method": method, "params": parameters}
        if session:
            message["sessionId"] = session
        assert self._process.stdin
        # If the pipe is closed, the reader fails the reply.
        with self._write_lock, suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(message).encode() + b"\0")
            self._process.stdin.flush()
        return reply

    def call(
        self, method: str, session: str | None = None, *, timeout: float, **parameters: Any
    ) -> Message:
        try:
            return self.send(method, session, **parameters).result(timeout)
        except TimeoutError:
            raise BrowserError(f"the page has not responded for {timeout:g} s") from None

    def listen(self, session: str, listener: Listener) -> None:
        self._listeners[session] = listener

    def end_session(self, session: str | None, why: str) -> None:
        """Fail the commands that still wait in a session, or with None in all."""
        with self._lock:
            self._listeners.pop(session or "", None)
            ids = [id for id, (own, _) in self._awaited.items() if session in (None, own)]
            replies = [self._awaited.pop(id)[1] for id in ids]
        for reply in replies:
            reply.set_exception(BrowserError(why))

    def kill(self) -> None:
        """For a browser that no longer reacts."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        shutil.rmtree(self._profile, ignore_errors=True)

    def has_session(self, session: str | None) -> bool:
        return self.is_alive and session in self._listeners

    def _read(self) -> None:
        assert self._process.stdout
        unfinished: list[bytes] = []
        while data := os.read(self._process.stdout.fileno(), _READ_SIZE):
            *ends, rest = data.split(b"\0")
            for end in ends:
                self._hand_out(json.loads(b"".join([*unfinished, end]).decode(errors="replace")))
                unfinished.clear()
            unfinished.append(rest)
        self.is_alive = False
        self.end_session(None, "Chromium has ended")
        with suppress(OSError):
            self._process.communicate()

    def _hand_out(self, message: Message) -> None:
        if "id" not in message:
            if listener := self._listeners.get(message.get("sessionId", "")):
                listener(message["method"], message.get("params", {}))
            return
        with self._lock:
            awaited = self._awaited.pop(message["id"], None)
        if not awaited:
            return
        _, reply = awaited
        if "error" in message:
            reply.set_exception(BrowserError(message["error"]["message"]))
        else:
            reply.set_result(message["result"])


def _start(program: str, profile: str, complaints: int) -> subprocess.Popen[bytes]:
    # The sandbox cannot run as root, and guards everyone else from hostile pages.
    flags = [*_FLAGS, "--no-sandbox"] if os.geteuid() == 0 else _FLAGS
    if hasattr(os, "sched_setaffinity"):
        # It inherits this thread's cores, and the worker may be pinned to one.
        os.sched_setaffinity(0, usable_cores())
    return subprocess.Popen(
        ["/bin/sh", "-c", _WRAPPER, "sh", profile, program, *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=complaints,
        # Ctrl-C is for the supervisor, which lets the pages in flight finish.
        start_new_session=True,
    )
