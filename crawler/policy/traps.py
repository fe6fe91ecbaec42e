"""Recognises pages that say nothing new, which is what endless URL spaces are made of.

A page gets a signature that leaves out whatever its kind of trap varies: a session id, a date,
a growing query or a growing path. Only so many pages with one signature may add new URLs. A
real catalogue has other words or other links on each page, so it never meets the limit.
"""

import hashlib
import re
from collections import Counter

from crawler.links import Links
from crawler.model import Signature
from crawler.urls import directory_of, host_of, path_of, target_of

_DATE_IN_URL = re.compile(
    r"(?<!\d)\d{4}[-/_.][01]?\d(?:[-/_.][0-3]?\d)?(?:/|\.html?)?(?:$|[?&T])"
    r"|[?&;][\w%\[\]]*(?:year|month|week|day|date|cal)\w*=-?\d"
    r"|[?&](?:y|ym|m|d)=(?:19|20)\d\d(?:[01]\d(?:[0-3]\d)?)?(?:$|&)"
    r"|(?:calendar|/cal\b|agenda)\D*\d",
    re.IGNORECASE,
)
DATE_WORD = re.compile(
    r"\d{1,2}(?:st|nd|rd|th)?|\d{4}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    r"|mon|tue|wed|thu|fri|sat|sun)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober|[a-z]*day)?"
)
_SESSION = re.compile(
    r"(?<=[?&;])(?:\w*sess\w*|sid|cfid|cftoken|oscsid|zenid)=[^&;/?]*|\(S\(\w+\)\)", re.IGNORECASE
)
_TOKEN = re.compile(r"\b(?=[a-z]*\d)[a-z\d]{16,}\b|\b[\da-f]{8}-[\da-f-]{27}\b", re.IGNORECASE)
_CLOCK = re.compile(r"\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\b\d+\.\d+ ?(?:ms|s|sec|seconds)\b")
_WORD = re.compile(r"\w+(?:[.,]\d+)?")
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"-?\d+")


def is_suspect(url: str, depth: int, trap_depth: int) -> bool:
    """Whether a URL could be part of a trap. Only such pages pay for a signature."""
    target = target_of(url)
    if "?" in target or ";" in target or depth > trap_depth or _repeats(target):
        return True
    return bool(_DIGIT.search(target) and (_DATE_IN_URL.search(target) or _TOKEN.search(target)))


def _repeats(path: str) -> bool:
    segments = path[1:].split("/")
    return len(set(segments)) < len(segments)


def nests_itself(url: str, links: Links) -> bool:
    """Whether /x/a/ links to /x/a/a/, as it does when every path gets the same page."""
    directory = directory_of(url)
    names = directory.split("/")[3:-1]
    targets = "\n".join(links.urls)
    # /x/a/x/ is not yet that far, but links to /x/a/x/a/.
    candidates = names if len(set(names)) < len(names) else names[-1:]
    return any(f"{directory}{name}/" in targets for name in candidates)


def sign(url: str, depth: int, trap_depth: int, text: str, page_links: Links) -> Signature:
    target = target_of(url)
    words = set(_WORD.findall(_CLOCK.sub("", text.lower())))
    own_words = set(_WORD.findall(target.lower()))
    links = set(page_links.urls) - {url}
    limit = "max_duplicates"

    if _DATE_IN_URL.search(target) or depth > trap_depth:
        limit = "max_similar"
        shape = _NUMBER.sub("", url)
        words = {word for word in words - own_words if not DATE_WORD.fullmatch(word)}
        links = {
            link
            for link in links
            if _NUMBER.sub("", link) != shape and not _DATE_IN_URL.search(target_of(link))
        }
    elif nests_itself(url, page_links):
        # One such link is common enough, as from /1.0/api/ to /1.0/api/api/.
        limit = limit if _repeats(path_of(url)) else "max_similar"
        words -= own_words
        links = {link.rstrip("/").rpartition("/")[2] for link in links}
    elif variants := _query_variants(url, links):
        words -= own_words
        links -= variants

    marks = [*_SESSION.findall(target), *_passed_along(url, links)]
    if marks or _TOKEN.search(target):
        words -= set(_WORD.findall(" ".join(_SESSION.findall(target)).lower()))
        words = {word for word in words if not _TOKEN.fullmatch(word)}
        links = {_without_session(link, marks) for link in links} | _own_assets(page_links)
    content = "\n".join([host_of(url), *sorted(words), *sorted(links)])
    return Signature(hashlib.sha256(content.encode()).hexdigest()[:32], limit)


def _parameters(url: str) -> list[str]:
    return url.partition("?")[2].split("&") if "?" in url else []


def _query_variants(url: str, links: set[str]) -> set[str]:
    """If the page links to itself with more parameters: its links that add or drop some."""
    page, own = url.partition("?")[0] + "?", _parameters(url)
    if len(own) < 2:
        return set()
    others = {link: _parameters(link) for link in links if link.startswith(page)}
    grown = {
        link for link, found in others.items() if len(found) > len(own) and set(own) <= set(found)
    }
    return grown and grown | {link for link, found in others.items() if set(found) <= set(own)}


def _passed_along(url: str, links: set[str]) -> list[str]:
    """Parameters that the page got and hands to links in other places, as with session ids."""
    names = {parameter.partition("=")[0] for parameter in _parameters(url)}
    places = Counter(
        parameter
        for _, parameter in {
            (link.partition("?")[0], parameter)
            for link in links
            for parameter in _parameters(link)
            if parameter.partition("=")[0] in names
        }
    )
    return [parameter for parameter, count in places.items() if count > 1]


def _own_assets(links: Links) -> set[str]:
    """The tokens in a page's images and the like, apart from those that its links carry too.

    They tell the pages of a gallery apart, where nothing else does.
    """

    def tokens(url: str) -> set[str]:
        return set(_TOKEN.findall(_SESSION.sub("", url)))

    pairs = list(zip(links.urls, links.kinds, strict=True))
    if in_assets := {token for url, kind in pairs if kind == "asset" for token in tokens(url)}:
        others = Counter(token for url, kind in pairs if kind != "asset" for token in tokens(url))
        return {token for token in in_assets if others[token] < 2}
    return in_assets


def _without_session(link: str, marks: list[str]) -> str:
    page = link.partition("?")[0]
    kept = [parameter for parameter in _parameters(link) if parameter not in marks]
    return _TOKEN.sub("", _SESSION.sub("", f"{page}?{'&'.join(kept)}"))
