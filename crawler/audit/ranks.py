"""PageRank over a site's own links."""

from collections import defaultdict
from collections.abc import Collection, Mapping

_DAMPING = 0.85
_MOST_ROUNDS = 100
# The ranks add up to 1. They are final once a round moves less than this in all.
_TOLERANCE = 1e-4


def page_ranks(links: Mapping[int, Collection[int]]) -> dict[int, float]:
    """`links` has every page, with the other pages that it links to."""
    if not links:
        return {}
    sources: dict[int, list[int]] = defaultdict(list)
    for page, targets in links.items():
        for target in targets:
            sources[target].append(page)
    ranks = dict.fromkeys(links, 1 / len(links))
    for _ in range(_MOST_ROUNDS):
        shares = {page: ranks[page] / len(targets) for page, targets in links.items() if targets}
        # A visitor on a page without links goes on to any page.
        stranded = sum(ranks[page] for page, targets in links.items() if not targets)
        base = (1 - _DAMPING + _DAMPING * stranded) / len(links)
        new = {p: base + _DAMPING * sum(map(shares.__getitem__, sources[p])) for p in links}
        moved = sum(abs(new[page] - ranks[page]) for page in links)
        ranks = new
        if moved < _TOLERANCE:
            break
    return ranks
