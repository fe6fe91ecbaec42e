"""Filters that judge a URL by its spelling alone."""

from collections import Counter
from typing import Protocol

from crawler.config.model import Settings
from crawler.patterns import Patterns
from crawler.urls import path_of

_SLASHES_IN_ORIGIN = 2


class UrlFilter(Protocol):
    def __call__(self, url: str, /) -> str | None:
        """Why the URL must be skipped, or None to let it be fetched."""


def exclude_filter(sources: list[str]) -> UrlFilter:
    patterns = Patterns(sources)

    def judge(url: str) -> str | None:
        matched = patterns.first_match(url)
        return f"matches the exclude pattern {matched}" if matched else None

    return judge


def include_filter(sources: list[str]) -> UrlFilter:
    patterns = Patterns(sources)

    def judge(url: str) -> str | None:
        return None if patterns.first_match(url) else "matches no include pattern"

    return judge


def trap_filter(settings: Settings) -> UrlFilter:
    def judge(url: str) -> str | None:
        if len(url) > settings.max_url_length:
            return f"longer than max_url_length ({settings.max_url_length})"
        if url.count("&") >= settings.max_params:
            return f"more query parameters than max_params ({settings.max_params})"
        if url.count("/") - _SLASHES_IN_ORIGIN <= settings.max_repeats:
            return None
        segments = path_of(url).split("/")[1:]
        if len(segments) - len(set(segments)) >= settings.max_repeats:
            # Numbers repeat in honest paths, such as map tiles and sharded ids.
            counts = Counter(segment for segment in segments if not segment.isdigit())
            if max(counts.values(), default=0) > settings.max_repeats:
                return f"a path segment occurs more than max_repeats ({settings.max_repeats}) times"
        return None

    return judge
