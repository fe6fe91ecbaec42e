"""Small helpers for text that people read."""

import re
from collections import Counter
from collections.abc import Iterable

# Control characters, direction overrides and line separators: they can drive a terminal,
# and XML cannot hold most of them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# What stands between a page's name and the site's.
_JOINT = re.compile(r" (?:[-–—|·»:/]+ |[(\[])")
_MOST_TITLES = 0.6
# Excel takes a file without it for one in the machine's own code page.
BYTE_ORDER_MARK = "\ufeff"


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def without_shared_suffix(titles: list[str]) -> list[str]:
    """Without an ending such as " | The Site", if most of them have it."""
    suffix = shared_suffix(titles)
    return [title.removesuffix(suffix) or title for title in titles]


def shared_suffix(titles: Iterable[str]) -> str:
    given = [title for title in titles if title]
    endings = Counter(title[at.start() :] for title in given for at in _JOINT.finditer(title))
    shared = [end for end, count in endings.items() if count >= max(2, _MOST_TITLES * len(given))]
    return max(shared, key=len, default="")
