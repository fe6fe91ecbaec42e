"""Starts one worker process, and is the supervisor's handle on it."""

import ctypes
import gc
import os
import resource
import signal
import traceback
from contextlib import suppress
from typing import NoReturn

from crawler.config.model import usable_cores
from crawler.engine.toolkit import Toolkit
from crawler.engine.worker import Assignment, Exit, Worker
from crawler.errors import CrawlerError
from crawler.heartbeat import leave_with

_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


class WorkerProcess:
    """The caller must have no other thread and no open database: neither survives a fork."""

    def __init__(self, toolkit: Toolkit, seat: int, assignment: Assignment) -> None:
        self.assignment = assignment
        self.pipe, child_end = os.pipe()
        # Seconds for which the supervisor has run without hearing from it.
        self.silence = 0.0
        self._said = b""
        self._status: int | None = None
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        # Objects that exist by now are shared with the child, unless its collector touches them.
        gc.freeze()
        self.pid = os.fork()
        if not self.pid:
            _become_worker(toolkit, seat, assignment, child_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(child_end)
        os.set_blocking(self.pipe, False)

    def listen(self) -> bool:
        """Read what the worker said. False once it has closed its pipe."""
        try:
            data = os.read(self.pipe, 65536)
        except BlockingIOError:
            return True
        self.silence = 0
        self._said = (self._said + data).lstrip(b".")
        return bool(data)

    @property
    def last_words(self) -> str:
        return self._said.partition(b"\0")[0].decode(errors="replace")

    def send(self, number: int) -> None:
        if self._status is None:
            os.kill(self.pid, number)

    def poll(self, block: bool = False) -> int | None:
        """The exit status once it has ended; negative for a signal."""
        if self._status is None:
            pid, status = os.waitpid(self.pid, 0 if block else os.WNOHANG)
            if pid:
                self._status = os.waitstatus_to_exitcode(status)
                self.listen()
                os.close(self.pipe)
        return self._status


def _become_worker(toolkit: Toolkit, seat: int, assignment: Assignment, pipe: int) -> NoReturn:
    status = Exit.FATAL
    try:
        # Ctrl-C reaches the whole process group, and the supervisor decides what it means.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _tune(toolkit, seat + assignment.supervisor)
        leave_with(assignment.supervisor, pipe)
        status = Worker(toolkit, assignment).run()
    except BaseException as error:
        expected = isinstance(error, CrawlerError)
        message = str(error) if expected else f"a worker failed:\n{traceback.format_exc()}"
        os.write(pipe, message.encode()[-4000:] + b"\0")
    finally:
        os._exit(status)


def _tune(toolkit: Toolkit, place: int) -> None:
    # Threads on different cores fight over the GIL. A browser would inherit the one core.
    if hasattr(os, "sched_setaffinity") and not toolkit.settings.render:
        cores = usable_cores()
        with suppress(OSError):
            os.sched_setaffinity(0, {cores[place % len(cores)]})
            # A thread that wakes would otherwise take the core, only to wait for the GIL.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            # glibc's fast bins cost time when whole trees are freed, and each thread's heap would
            # keep the room that a large page once took.
            if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
                mallopt(_M_MMAP_THRESHOLD, 512 << 10)
                mallopt(_M_TRIM_THRESHOLD, 2 << 20)
                mallopt(_M_MXFAST, 0)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        unlimited = most_files == resource.RLIM_INFINITY
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (10_240 if unlimited else most_files, most_files)
        )
    # Links are short-lived tuples by the million, and hardly any are in cycles.
    gc.set_threshold(50_000, 20, 20)
