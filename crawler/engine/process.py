"""Starts one worker process, and is the supervisor's handle on it."""

import ctypes
import gc
import os
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from crawler.config.model import usable_cores
from crawler.engine.commit import Assignment
from crawler.engine.components import Components
from crawler.engine.worker import Exit, Worker
from crawler.errors import CrawlerError
from crawler.processes import leave_with, start_method

_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_LONGEST_LAST_WORDS = 4000
# For when the system sets no limit, which macOS does not accept as a request.
_MOST_OPEN_FILES = 10_240
# glibc's options.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
# A spawned worker's heartbeat begins before the slow imports, so that it is not taken for frozen.
_BOOTSTRAP = """
import pickle, sys
sys.path[:], supervisor, pipe, order = pickle.load(sys.stdin.buffer)
from crawler.processes import leave_with
leave_with(supervisor, pipe)
from crawler.engine.process import run_spawned
run_spawned(order, pipe)
"""


class WorkerProcess:
    """The caller must have no other thread and no open database: neither survives a fork."""

    def __init__(self, components: Components, seat: int, assignment: Assignment) -> None:
        self.assignment = assignment
        self.pipe, child_end = os.pipe()
        # Seconds for which the supervisor has run without hearing from it.
        self.silence = 0.0
        self._said = b""
        self._status: int | None = None
        start = _fork if start_method() == "fork" else _spawn
        # The child begins with these blocked, until it has handlers of its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self.pid = start(components, seat, assignment, child_end)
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


def _fork(components: Components, seat: int, assignment: Assignment, pipe: int) -> int:
    def work() -> Exit:
        _tune(components, seat + assignment.supervisor)
        leave_with(assignment.supervisor, pipe)
        return Worker(components, assignment).run()

    # Objects that exist by now are shared with the child, unless its collector touches them.
    gc.freeze()
    pid = os.fork()
    if pid == 0:
        _run_and_exit(work, pipe)
    return pid


def _spawn(components: Components, seat: int, assignment: Assignment, pipe: int) -> int:
    """The settings go through a pipe, where no other user can see their secrets."""
    order = pickle.dumps((components, seat, assignment))
    reading_end, writing_end = os.pipe()
    os.set_inheritable(pipe, True)
    as_input = [(os.POSIX_SPAWN_DUP2, reading_end, 0)]
    command = [sys.executable, "-P", "-c", _BOOTSTRAP]
    pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=as_input)
    os.close(reading_end)
    with suppress(BrokenPipeError), os.fdopen(writing_end, "wb") as stream:
        pickle.dump((sys.path, assignment.supervisor, pipe, order), stream)
    return pid


def run_spawned(order: bytes, pipe: int) -> NoReturn:
    def work() -> Exit:
        components, seat, assignment = pickle.loads(order)
        _tune(components, seat + assignment.supervisor)
        return Worker(components, assignment).run()

    _run_and_exit(work, pipe)


def _run_and_exit(work: Callable[[], Exit], pipe: int) -> NoReturn:
    status = Exit.FATAL
    try:
        # Ctrl-C reaches the whole process group, and the supervisor decides what it means.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        status = work()
    except BaseException as error:
        os.write(pipe, _explain(error).encode()[-_LONGEST_LAST_WORDS:] + b"\0")
    finally:
        os._exit(status)


def _explain(error: BaseException) -> str:
    if isinstance(error, CrawlerError):
        return str(error)
    if isinstance(error, MemoryError) or "can't start new thread" in str(error):
        return "a worker ran out of memory or threads. Raise the system's limit, then resume"
    return f"a worker failed:\n{traceback.format_exc()}"


def _tune(components: Components, place: int) -> None:
    # Threads on different cores fight over the GIL. With `render` they have little to do.
    if hasattr(os, "sched_setaffinity") and not components.settings.render:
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
                # Each further heap would take 64 MB of the address space.
                mallopt(_M_ARENA_MAX, 4)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else hard_limit
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))
    # Links are short-lived tuples by the million, and hardly any are in cycles.
    gc.set_threshold(50_000, 20, 20)
