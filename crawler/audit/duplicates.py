"""Groups pages whose main texts are nearly the same, without comparing each with each."""

from collections import defaultdict
from collections.abc import Iterable
from operator import countOf, eq, or_

from crawler.model import SKETCH_SIZE

# Texts are near duplicates if they share this part of their word triples.
_LEAST_SIMILARITY = 0.8
# Two sketches are compared only if they agree in all of some band of so many places.
_BAND = 4
# This bounds the comparisons for a page, however many pages are a little alike.
_MOST_IN_A_BUCKET = 3


def group_near_duplicates(sketches: Iterable[tuple[int, list[int]]]) -> dict[int, int]:
    """For each page that is like an earlier one, that one: the first of their group."""
    buckets: dict[tuple[int, ...], list[int]] = defaultdict(list)
    firsts: dict[int, list[int]] = {}
    first_of: dict[int, int] = {}
    for page, sketch in sketches:
        bands = (sketch[start : start + _BAND] for start in range(0, len(sketch), _BAND))
        own = [buckets[place, *band] for place, band in enumerate(bands) if any(band)]
        candidates = dict.fromkeys(first for bucket in own for first in bucket)
        alike = next((first for first in candidates if _is_alike(sketch, firsts[first])), None)
        if alike is not None:
            first_of[page] = alike
            continue
        firsts[page] = sketch
        for bucket in own:
            if len(bucket) < _MOST_IN_A_BUCKET:
                bucket.append(page)
    return first_of


def _is_alike(one: list[int], other: list[int]) -> bool:
    # A short text leaves some places empty, and those say nothing.
    both_empty = countOf(map(or_, one, other), 0) if 0 in one else 0
    agreeing = sum(map(eq, one, other)) - both_empty
    return agreeing >= _LEAST_SIMILARITY * (SKETCH_SIZE - both_empty)
