"""Which URLs could belong to an endless space, by their spelling and the page they are on.

Such a URL is a suspect. All others are plain, and are always fetched. `policy/evidence.py` finds
what a suspect's page has to show, and `store/payments.py` keeps the accounts.
"""

import re
from urllib.parse import unquote

from crawler.links import Links
from crawler.model import Role
from crawler.patterns import NUMBER_MARK, parameters_of, shape_of
from crawler.urls import directory_of, origin_of, path_of, target_of

# A year of these centuries, alone or with its month and day; or any year and a month.
_DATE = re.compile(
    r"(?<![a-z\d])(?:(?:1[89]|2[012])\d\d(?:[01]\d[0-3]\d)?|[12]\d{3}[-/_.][01]?\d)(?!\d)",
    re.IGNORECASE,
)
# A session id or a hash: long with a digit in it, or shorter with letters between digits.
_TOKEN = re.compile(
    r"(?<![a-z\d])(?:(?=[a-z\d]{16})[a-z]*+\d|(?=[a-z\d]{8})[a-z]*+\d++[a-z]++\d)", re.IGNORECASE
)
# Most URLs have neither, and this search is several times as quick as those two.
_DIGITS_THAT_MAY_MATTER = re.compile(r"\d(?:\d{3}|[a-zA-Z]|(?<=[a-zA-Z]\d))")
_NUMBER = re.compile(r"\d+")
_MOST_LEVELS_UP = 4


def is_dated(url: str) -> bool:
    return bool(_DATE.search(unquote(target_of(url))))


def looks_endless(url: str) -> bool:
    """Whether it has a query, a date, a token, or a name that occurs twice in its path."""
    target = target_of(url)
    if "?" in target or ";" in target:
        return True
    target = unquote(target)
    if _DIGITS_THAT_MAY_MATTER.search(target) and (_DATE.search(target) or _TOKEN.search(target)):
        return True
    return _repeats_a_name(target)


def _repeats_a_name(path: str) -> bool:
    segments = path.strip("/").split("/")
    if len(set(segments)) == len(segments):
        return False
    names = [segment for segment in segments if segment and not segment.isdigit()]
    return len(set(names)) < len(names)


def same_link_higher_up(page: str, url: str) -> list[str]:
    """For a link that leads below its page: where it would lead from the directories above.

    If the site has one of those too, it may answer every path with the same relative links.
    """
    directory = page.partition("?")[0].removesuffix("/") + "/"
    if not url.startswith(directory):
        directory = directory_of(page)
        if not url.startswith(directory) or "/" not in url[len(directory) :]:
            return []
    relative = url[len(directory) :]
    levels = min(path_of(directory).count("/") - 1, _MOST_LEVELS_UP) if relative else 0
    return [f"{directory.rsplit('/', up + 1)[0]}/{relative}" for up in range(1, levels + 1)]


def offers_queries(page: str, links: Links) -> bool:
    """Whether it links to a query on its own site, which a static page seldom does."""
    site = origin_of(page) + "/"
    pairs = zip(links.urls, links.kinds, strict=True)
    return any("?" in url and kind == "link" and url.startswith(site) for url, kind in pairs)


def suspicion(page: str, page_is_suspect: bool, url: str, is_suspect_anyway: bool) -> int:
    """The roles that a new URL gets, for the rule against traps, from the page that links to it."""
    is_suspect = is_suspect_anyway or looks_endless(url)
    if not (is_suspect or page_is_suspect):
        return 0
    is_item = not is_dated(url) and _places_of_numbers(url) - _places_of_numbers(page)
    if is_suspect:
        return Role.SUSPECT | Role.ITEM if is_item else Role.SUSPECT
    # /post17 is fetched as any plain URL is. But a calendar can make one up for each month, so it
    # pays only by what it shows.
    return Role.SUSPECT | Role.ITEM | Role.VOUCHED if is_item else 0


def _places_of_numbers(url: str) -> set[str]:
    """The parameters that hold a number, and the path's shape if that does."""
    places = {name for name, value in parameters_of(url) if _NUMBER.search(value)}
    path = shape_of(url).partition("?")[0]
    return places | {path} if NUMBER_MARK in path else places


def is_of_same_date(page: str, url: str) -> bool:
    """All of /2023.1/ is one finite site, though it may repeat /2023.2/ word for word."""
    target = unquote(target_of(url))
    if "?" in target or _TOKEN.search(target) or _repeats_a_name(target):
        return False
    return is_dated(url) and _numbers(url) == _numbers(page)


def _numbers(url: str) -> list[str]:
    return _NUMBER.findall(unquote(target_of(url)))


def is_variant(page: str, url: str) -> bool:
    """The same page with other numbers or more parameters: the next one, a filter, an order."""
    own_path, _, own_names = shape_of(page).partition("?")
    path, _, names = shape_of(url).partition("?")
    return path == own_path and set(own_names.split("&")) - {""} <= set(names.split("&"))
