"""Builds trees with lexbor. As a program, it tries pages out for `tree_cost`.

The program reads requests from standard input, and answers each with one byte. It ends when its
input does, or at a page that goes over its limits: nothing else can stop lexbor. It imports
nothing from the crawler, so that it starts quickly and stays small.
"""

import os
import struct
import sys
import threading
import time

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

# Before each page: its size, the scripting flag, and its limits in CPU seconds and in bytes.
REQUEST = struct.Struct("=Q?dQ")
WITHIN_LIMITS = b"+"
OVER_TIME = b"t"
OVER_MEMORY = b"m"
_SECONDS_BETWEEN_LOOKS = 0.002


def build(markup: bytes, scripting: bool) -> LexborHTMLParser:
    # Events would only copy an <option> into a <selectedcontent>, at a cost that has no bound.
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS, scripting=scripting)


def _serve() -> None:
    # lexbor allocates through Python, so this sees its memory on every platform.
    import tracemalloc

    tracemalloc.start()
    while header := sys.stdin.buffer.read(REQUEST.size):
        size, scripting, most_seconds, most_bytes = REQUEST.unpack(header)
        tracemalloc.reset_peak()
        started = time.process_time()
        builder = threading.Thread(target=build, args=(sys.stdin.buffer.read(size), scripting))
        builder.start()
        while True:
            builder.join(_SECONDS_BETWEEN_LOOKS)
            is_done = not builder.is_alive()
            _, peak_bytes = tracemalloc.get_traced_memory()
            if peak_bytes > most_bytes:
                _give_up(OVER_MEMORY)
            if time.process_time() - started > most_seconds:
                _give_up(OVER_TIME)
            if is_done:
                break
        os.write(sys.stdout.fileno(), WITHIN_LIMITS)


def _give_up(answer: bytes) -> None:
    try:
        os.write(sys.stdout.fileno(), answer)
    finally:
        os._exit(0)


def _give_up_on_error(_error: threading.ExceptHookArgs) -> None:
    """lexbor takes any markup, and fails only when the system refuses it memory."""
    _give_up(OVER_MEMORY)


if __name__ == "__main__":
    threading.excepthook = _give_up_on_error
    _serve()
