"""Runs one function over many batches, on all cores and in bounded memory."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any, TypeVar

from crawler.errors import CrawlerError
from crawler.processes import leave_with, start_method

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")
# So that no helper stands idle while the caller stores a result.
_BATCHES_AHEAD_A_PROCESS = 3

_work: Callable[[Any], Any]


def _start(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leave_with(parent)


def _do(batch: Any) -> Any:
    return _work(batch)


@contextmanager
def in_helpers(
    work: Callable[[_Batch], _Result], batches: Iterable[_Batch], processes: int
) -> Iterator[Iterator[_Result]]:
    """Gives the results in order. With one process, the work is done in this one.

    It may fork on entry, so the caller must have no other thread, and `work` must not use a
    database connection that is open then.
    """
    if processes < 2:
        yield map(work, batches)
        return
    pool = ProcessPoolExecutor(processes, get_context(start_method()), _start, (work, os.getpid()))

    def results() -> Iterator[_Result]:
        under_way: deque[Future[_Result]] = deque()
        for batch in batches:
            under_way.append(pool.submit(_do, batch))
            if len(under_way) >= _BATCHES_AHEAD_A_PROCESS * processes:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()

    try:
        # The first task starts the processes.
        pool.submit(int).result()
        yield results()
    except BrokenProcessPool:
        raise CrawlerError("a helper process died; run the command again") from None
    finally:
        pool.shutdown(cancel_futures=True)
