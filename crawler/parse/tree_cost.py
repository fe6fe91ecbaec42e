"""Refuses a page whose tree would take too much time or memory, before it is built.

lexbor cannot be interrupted, and a hostile page can make it quadratic:
- in time, as a tag searches all open elements, and an attribute all others of its tag;
- in memory, as a text that grows is copied each time;
- in memory, as each block gets a copy of every formatting tag that was left open.

For most pages even the worst case is affordable, which their size and a look at their tags show.
The others are first built in a helper process, which can be ended.
"""

import atexit
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress

from crawler.errors import Refused
from crawler.parse import tree_trial
from crawler.parse.document import Deadline

# The rest of max_parse_time is for the real tree and its readers, or for the stream.
_SHARE_OF_TIME = 1 / 4
_MOST_MEMORY = 256 << 20
# A very large page may take more: ordinary markup needs about ten times its size.
_MOST_MEMORY_PER_BYTE = 20

# A tag or a distinct attribute takes about this many bytes of a page, at the least.
_SHORTEST_ITEM = 4
_SHORTEST_ATTRIBUTE = 2
# Measured on the worst pages, and rounded up.
_SECONDS_PER_PAIR_OF_ITEMS = 3e-9
_BYTES_PER_NODE = 250

# A plain tag has a size that can be told without following the HTML tokenizer's odd rules.
_MOST_ATTRIBUTES = 16
_LONGEST_NAME = 50
_LONGEST_VALUE = 500
_PLAIN_REST = rf"""(?:
    [ \t\r\n]++ [-a-zA-Z0-9_:@.]{{1,{_LONGEST_NAME}}}+
    (?:="[^"]{{0,{_LONGEST_VALUE}}}+"
      |='[^']{{0,{_LONGEST_VALUE}}}+'
      |=[^\s"'>]{{1,{_LONGEST_VALUE}}}+
      |)
){{0,{_MOST_ATTRIBUTES}}}+ [ \t\r\n]*+ /?>"""
_LARGEST_PLAIN_TAG = (_MOST_ATTRIBUTES + 1) * (_BYTES_PER_NODE + _LONGEST_NAME + _LONGEST_VALUE)
_FORMATTING_TAGS = (
    "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u",
)  # fmt: skip
# Gives each of those that has attributes, and an empty match for one or an <a> that is not plain.
# It only looks ahead, because what seems to be an attribute's value may hold real tags.
_FORMATTING_TAG = re.compile(
    rf"""<(?:[aA](?=[\s/])(?!{_PLAIN_REST})
           |(?=[bcefinstuBCEFINSTU])(?=(?i:{"|".join(_FORMATTING_TAGS)})[\s/])
            (?=([a-zA-Z]++{_PLAIN_REST})|)
         )""".encode(),
    re.VERBOSE,
)
# The standard keeps only so many equal formatting tags open, and only one <a>.
_MOST_EQUAL_TAGS = 3


def check_cost(markup: bytes, scripting: bool, deadline: Deadline) -> None:
    most_seconds = deadline.seconds * _SHARE_OF_TIME
    if _worst_seconds(markup) <= most_seconds and _surely_fits_in_memory(markup):
        return
    most_bytes = max(_MOST_MEMORY, len(markup) * _MOST_MEMORY_PER_BYTE)
    answer = _helper.try_out(markup, scripting, most_seconds, most_bytes)
    if answer == tree_trial.OVER_TIME:
        deadline.spend(most_seconds)
        raise Refused("max_parse_time", f"over {most_seconds:g} s to build its tree")
    if answer == tree_trial.OVER_MEMORY:
        raise Refused("max_parse_time", f"over {most_bytes >> 20} MiB to build its tree")
    if answer != tree_trial.WITHIN_LIMITS:
        raise Refused("max_parse_time", "the process that tried to build its tree failed")


def _worst_seconds(markup: bytes) -> float:
    items = len(markup) / _SHORTEST_ITEM
    return items * items * _SECONDS_PER_PAIR_OF_ITEMS


def _surely_fits_in_memory(markup: bytes) -> bool:
    """Supposes that every tag causes all the copying that it could."""
    tags = markup.count(b"<") + 1
    room_per_tag = _MOST_MEMORY / tags
    # A text that grows to the size of the page has half that size on average.
    room_per_tag -= len(markup) / 2
    # On a small page, there is room even if all of it is attributes that get copied.
    if room_per_tag >= len(markup) / _SHORTEST_ATTRIBUTE * _BYTES_PER_NODE:
        return True
    # One <a>, and the formatting tags without attributes.
    room_per_tag -= _LARGEST_PLAIN_TAG
    room_per_tag -= len(_FORMATTING_TAGS) * _MOST_EQUAL_TAGS * _BYTES_PER_NODE
    if room_per_tag < 0:
        return False
    for tag in set(_FORMATTING_TAG.findall(markup)):
        if not tag:
            return False
        # White space stands before each attribute.
        nodes = len(tag.split())
        room_per_tag -= _MOST_EQUAL_TAGS * (nodes * _BYTES_PER_NODE + len(tag))
    return room_per_tag >= 0


class _Helper:
    """Owns the process that tries pages out. It starts at the first need, and ends with us."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def try_out(self, markup: bytes, scripting: bool, seconds: float, memory: int) -> bytes:
        """One of the answers in `tree_trial`, or nothing if the process failed."""
        request = tree_trial.REQUEST.pack(len(markup), scripting, seconds, memory)
        answer = b""
        with self._lock:
            try:
                process = self._running_process()
                assert process.stdin and process.stdout
                process.stdin.write(request)
                process.stdin.write(markup)
                process.stdin.flush()
                answer = process.stdout.read(1)
            except OSError:
                return b""
            finally:
                if answer != tree_trial.WITHIN_LIMITS:
                    self.stop()
        return answer

    def _running_process(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                # Without -P, this folder's html.py would hide the standard library's.
                [sys.executable, "-P", tree_trial.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Ctrl-C is for the crawl, which may still finish the pages that it holds.
                start_new_session=True,
            )
        return self._process

    def stop(self) -> None:
        process = self._process
        self._process = None
        if process is not None:
            # Leaving the block closes the pipes, and waits for the end.
            with suppress(OSError), process:
                process.kill()


_helper = _Helper()
atexit.register(_helper.stop)
# A forked worker must not talk to its parent's helper.
os.register_at_fork(after_in_child=_helper.forget)
