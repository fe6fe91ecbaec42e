"""The order in which one host's URLs are fetched."""

from typing import Protocol


class Ordering(Protocol):
    def __call__(self, url: str, depth: int, /) -> float:
        """The URL's priority. The lowest goes first, and ties go in order of discovery."""


def breadth_first(url: str, depth: int) -> float:
    return depth


def depth_first(url: str, depth: int) -> float:
    return -depth


ORDERINGS: dict[str, Ordering] = {"breadth": breadth_first, "depth": depth_first}
