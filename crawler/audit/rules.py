"""Every rule of the audit. The manual's list is made from this registry.

A rule's docstring says why it matters and how to mend it. It yields each URL that has the fault,
with a detail. A fault of the template has the same detail on every page, and so is shown once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from crawler.audit.site import AuditedSite, Page, why_not_indexable
from crawler.model import PageFacts
from crawler.store import audits
from crawler.store.queries import Entry

Severity = Literal["error", "warning", "notice"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "notice")


class Fault(NamedTuple):
    """What a rule finds. `target` is the URL that the fault is about, if that is another one."""

    entry: Entry
    detail: str = ""
    target: str | None = None


Faults = Iterator[Fault]
_Finder = Callable[[AuditedSite], Faults]


class Rule(NamedTuple):
    """One kind of fault."""

    name: str
    severity: Severity
    advice: str
    find: _Finder


RULES: dict[str, Rule] = {}
# Their targets are those that `check` reports, and that its baseline lists.
CHECK_RULES = ("broken-link", "broken-asset", "broken-fragment")

_LONGEST_TITLE = 65
_LONGEST_DESCRIPTION = 165
_FEWEST_WORDS = 50
_MOST_CLICKS = 4
_LARGEST_IMAGE = 500_000
_SLOWEST_MS = 1000
# A smaller answer fits into one packet anyway.
_SMALLEST_TO_COMPRESS = 1400
_MOST_WORDS_OF_AN_ERROR = 150
_NOT_FOUND = re.compile(
    r"\W*(?:(?:error|oops|sorry)\W*)*(?:404\W*(?:error\W*)?)?(?:(?:the|this|that|la|die) )?"
    r"(?:(?:page|file|product|article|seite|página|pagina) ?)?(?:was |is )?"
    r"(?:not found|(?:can ?not|can't|could ?not|couldn't) be found|does ?n[o']t exist"
    r"|no longer (?:exists|available)|nicht gefunden|introuvable|non trouvée|no encontrada"
    r"|non trovata|niet gevonden|(?:страница )?не найдена"
    r"|ページが見つかりません|页面不存在|(?<=404))"
    r"(?:\W*$|\s*[-–—|:.!(])",
    re.IGNORECASE,
)
_LANGUAGE_TAG = re.compile(r"([a-z]{2})(?:-[a-z]{4})?(?:-([a-z]{2})|-\d{3})?", re.IGNORECASE)
_SECURITY_HEADERS = ("content-security-policy", "x-content-type-options", "referrer-policy")


def _rule(severity: Severity) -> Callable[[_Finder], _Finder]:
    def register(find: _Finder) -> _Finder:
        name = find.__name__.replace("_", "-")
        RULES[name] = Rule(name, severity, " ".join((find.__doc__ or "").split()), find)
        return find

    return register


def _analysed(site: AuditedSite) -> Iterator[tuple[Entry, PageFacts]]:
    return ((page.entry, page.facts) for page in site.pages.values() if page.facts)


def _indexable(site: AuditedSite) -> list[Page]:
    return [page for page in site.pages.values() if not page.not_indexable]


def _in_search(site: AuditedSite) -> Iterator[tuple[Entry, PageFacts]]:
    return ((page.entry, page.facts) for page in _indexable(site) if page.facts)


def _from_check(site: AuditedSite, kind: str) -> Faults:
    for finding in site.checked.broken + site.checked.unverified:
        if finding.kind == kind:
            detail = f"{site.label(finding.target)} [{finding.problem}]"
            for page in [referrer.page for referrer in finding.referrers] or [finding.url]:
                yield Fault(site.by_url[page].entry, detail, finding.target)


def _shared(values: Iterable[tuple[Page, str | None]]) -> Faults:
    """Pages that have one value. Copies of one page are another rule's matter."""
    groups = defaultdict(list)
    for page, value in values:
        groups[value].append(page)
    for value, group in groups.items():
        if value and len({page.entry.content_hash for page in group}) > 1:
            yield from (Fault(page.entry, value) for page in group)


# Links.


@_rule("error")
def broken_link(site: AuditedSite) -> Faults:
    """Visitors who follow it get an error. Correct the link, or redirect its target."""
    return _from_check(site, "link")


@_rule("error")
def broken_asset(site: AuditedSite) -> Faults:
    """The page lacks an image, a script or a style. Restore the file, or remove its use."""
    return _from_check(site, "asset")


@_rule("error")
def broken_fragment(site: AuditedSite) -> Faults:
    """It opens the top of its page, not the place that it names. Add the id, or correct it."""
    return _from_check(site, "fragment")


@_rule("notice")
def unverified_link(site: AuditedSite) -> Faults:
    """The crawl was not allowed to see its target. Try the link by hand."""
    return _from_check(site, "unverified")


@_rule("warning")
def link_to_redirect(site: AuditedSite) -> Faults:
    """Each visit takes a request more. Link to where it ends."""
    moved = {
        site.by_url[url].entry.id: row
        for url, row in site.redirects.items()
        if site.by_url[url].entry.in_scope and not site.by_url[url].fault
    }
    for id, page in site.pages.items():
        for row in (moved[target] for target in site.tree.nodes[id].targets & moved.keys()):
            detail = f"{site.label(row.source)} → {site.label(row.final_url)}"
            yield Fault(page.entry, detail, row.source)


@_rule("warning")
def redirect_chain(site: AuditedSite) -> Faults:
    """Each hop is a wait, and search engines give up after a few. Redirect straight to the end."""
    for url, row in site.redirects.items():
        if row.hops > 1 and site.by_url[url].entry.in_scope:
            yield Fault(site.by_url[url].entry, f"{row.hops} hops to {site.label(row.final_url)}")


@_rule("warning")
def soft_404(site: AuditedSite) -> Faults:
    """It says that it was not found, but its status says that all is well. Answer 404 or 410."""
    for page in _indexable(site):
        headings = [text for level, text in page.facts.headings if level == 1] if page.facts else []
        said = (text for text in [page.entry.title or "", *headings] if _NOT_FOUND.match(text))
        is_short = (page.words or 0) <= _MOST_WORDS_OF_AN_ERROR
        if is_short and not page.entry.is_from_folder and (text := next(said, None)):
            yield Fault(page.entry, text)


@_rule("warning")
def empty_link_text(site: AuditedSite) -> Faults:
    """A screen reader has nothing to say for it. Give it a text, an alt or an aria-label."""
    for entry, facts in _analysed(site):
        yield from (Fault(entry, site.label(url)) for url in facts.empty_links)


@_rule("warning")
def orphan_page(site: AuditedSite) -> Faults:
    """No link leads to it, so visitors cannot find it. Link to it, or take it away."""
    return (Fault(site.by_url[url].entry) for url in site.checked.orphans if url in site.by_url)


@_rule("notice")
def deep_page(site: AuditedSite) -> Faults:
    """It is over four clicks from the start, and is seldom found. Link to it from higher up."""
    for page in _indexable(site):
        if page.entry.depth > _MOST_CLICKS:
            yield Fault(page.entry, f"{page.entry.depth} clicks")


@_rule("notice")
def dead_end(site: AuditedSite) -> Faults:
    """It links to no other page of the site, so visits end there. Add a way on, or back."""
    nodes = site.tree.nodes
    for page in _indexable(site):
        targets = (nodes[id].entry for id in nodes[page.entry.id].targets - {page.entry.id})
        if not any(target.reason != "scope" and target.in_scope != 0 for target in targets):
            yield Fault(page.entry)


# Titles, descriptions and text.


@_rule("error")
def missing_title(site: AuditedSite) -> Faults:
    """Tabs, bookmarks and search results have no name for it. Add a title element."""
    return (Fault(page.entry) for page in site.pages.values() if not page.entry.title)


@_rule("warning")
def repeated_title(site: AuditedSite) -> Faults:
    """It has several title elements, and only the first counts. Keep one."""
    return (Fault(entry) for entry, facts in _analysed(site) if facts.titles > 1)


@_rule("warning")
def duplicate_title(site: AuditedSite) -> Faults:
    """Nobody can tell these pages apart in search results. Give each a title of its own."""
    return _shared((page, page.entry.title) for page in _indexable(site))


@_rule("notice")
def long_title(site: AuditedSite) -> Faults:
    """Search results cut it off past some 65 characters. Shorten it, or put the subject first."""
    for page in _indexable(site):
        if len(page.entry.title or "") > _LONGEST_TITLE:
            yield Fault(page.entry)


@_rule("warning")
def missing_description(site: AuditedSite) -> Faults:
    """Search results and previews show a random passage instead. Add a meta description."""
    return (Fault(entry) for entry, facts in _in_search(site) if not any(facts.descriptions))


@_rule("warning")
def repeated_description(site: AuditedSite) -> Faults:
    """It has several meta descriptions, and any of them may be shown. Keep one."""
    return (Fault(entry) for entry, facts in _analysed(site) if len(facts.descriptions) > 1)


@_rule("warning")
def duplicate_description(site: AuditedSite) -> Faults:
    """It says nothing about any one of these pages. Write one for each."""
    described = ((page, page.facts.descriptions) for page in _indexable(site) if page.facts)
    return _shared((page, descriptions[0]) for page, descriptions in described if descriptions)


@_rule("notice")
def long_description(site: AuditedSite) -> Faults:
    """Search results cut it off past some 165 characters. Shorten it."""
    for entry, facts in _in_search(site):
        if any(len(text) > _LONGEST_DESCRIPTION for text in facts.descriptions):
            yield Fault(entry)


@_rule("warning")
def missing_h1(site: AuditedSite) -> Faults:
    """Screen readers and search engines look there for its subject. Add a main heading."""
    return (Fault(entry) for entry, facts in _in_search(site) if not facts.has_h1)


@_rule("notice")
def thin_page(site: AuditedSite) -> Faults:
    """With under 50 words of main text, a search has little to find. Add to it, or merge it."""
    for page in _indexable(site):
        if page.words is not None and page.words < _FEWEST_WORDS:
            yield Fault(page.entry)


@_rule("warning")
def exact_duplicate(site: AuditedSite) -> Faults:
    """These pages have one main text, and compete in search. Name one as canonical, or redirect."""
    groups = defaultdict(list)
    for page in _indexable(site):
        if page.first_alike:
            groups[page.text_hash].append(page.entry)
    for group in (group for group in groups.values() if len(group) > 1):
        first = min((entry.url for entry in group), key=len)
        yield from (Fault(entry, f"the same as {site.label(first)}") for entry in group)


@_rule("warning")
def near_duplicate(site: AuditedSite) -> Faults:
    """These pages have nearly one main text. Merge them, or name one as canonical."""
    groups = defaultdict(list)
    for page in _indexable(site):
        groups[page.first_alike].append(page)
    for first, group in groups.items():
        if first and len({page.text_hash for page in group}) > 1:
            yield from (Fault(page.entry, f"like {site.label(first.entry.url)}") for page in group)


# What search engines are told.


@_rule("error")
def conflicting_canonicals(site: AuditedSite) -> Faults:
    """It names several canonical URLs, so all are ignored. Keep one, in the page or in a header."""
    in_headers = audits.canonical_headers(site.db)
    for entry, facts in _analysed(site):
        named = {*facts.canonicals, *in_headers.get(entry.id, ())}
        if len(named) > 1:
            yield Fault(entry, ", ".join(sorted(map(site.label, named))))


@_rule("error")
def bad_canonical(site: AuditedSite) -> Faults:
    """Its canonical URL redirects, fails or is not indexable. Name a page that can be indexed."""
    for page in site.pages.values():
        target = site.by_url.get(page.entry.canonical or "")
        if target and target.entry.id != page.entry.id:
            why = why_not_indexable(target.entry)
            if why and why != "not fetched":
                url = target.entry.url
                yield Fault(page.entry, f"{site.label(url)} [{why}]", url)


@_rule("error")
def invalid_hreflang(site: AuditedSite) -> Faults:
    """The alternate is ignored. Use an ISO language code and perhaps a country, such as en-GB."""
    for entry, facts in _analysed(site):
        yield from (Fault(entry, tag) for tag, _ in facts.hreflang if not _is_language_tag(tag))


def _is_language_tag(tag: str) -> bool:
    # Few sites need its tables.
    import pycountry

    parts = _LANGUAGE_TAG.fullmatch(tag)
    if not parts:
        return tag.lower() == "x-default"
    is_language = pycountry.languages.get(alpha_2=parts[1]) is not None
    return is_language and (not parts[2] or pycountry.countries.get(alpha_2=parts[2]) is not None)


@_rule("warning")
def one_way_hreflang(site: AuditedSite) -> Faults:
    """An alternate counts only if it names this page in turn. Add the link back."""
    named = {entry.url: {url for _, url in facts.hreflang} for entry, facts in _analysed(site)}
    for entry, _ in _in_search(site):
        for url in sorted(named[entry.url] & named.keys()):
            if entry.url not in named[url]:
                yield Fault(entry, f"{site.label(url)} does not link back", url)


@_rule("warning")
def unindexable_in_sitemap(site: AuditedSite) -> Faults:
    """The sitemap offers a page that cannot be indexed. List only final, canonical pages."""
    for entry in site.listed:
        if (why := why_not_indexable(entry)) not in (None, "not fetched"):
            yield Fault(entry, str(why))


@_rule("error")
def invalid_json_ld(site: AuditedSite) -> Faults:
    """The structured data is not JSON, and so is ignored. Mend its syntax."""
    for row in audits.json_ld_errors(site.db):
        if page := site.pages.get(row.page_id):
            yield Fault(page.entry, row.error.partition(":")[0])


@_rule("warning")
def missing_viewport(site: AuditedSite) -> Faults:
    """Phones show it as a shrunken desktop page. Add a meta viewport."""
    return (Fault(entry) for entry, facts in _analysed(site) if not facts.has_viewport)


@_rule("warning")
def missing_language(site: AuditedSite) -> Faults:
    """Screen readers must guess how to pronounce it. Add lang to the html element."""
    return (Fault(entry) for entry, facts in _analysed(site) if not facts.language)


# Images and delivery.


@_rule("warning")
def image_without_alt(site: AuditedSite) -> Faults:
    """Those who cannot see it learn nothing of it. Describe it in alt, or leave alt empty."""
    for entry, facts in _analysed(site):
        yield from (Fault(entry, site.label(url), url) for url in facts.images_without_alt)


@_rule("warning")
def large_image(site: AuditedSite) -> Faults:
    """At over 500 kB it slows the page down. Scale it, or compress it."""
    for id, page in site.pages.items():
        for image in (node.entry for node in site.assets.get(id, ())):
            size = image.size or 0
            if size > _LARGEST_IMAGE and (image.content_type or "").startswith("image/"):
                yield Fault(page.entry, f"{site.label(image.url)} [{size // 1000:,} kB]", image.url)


@_rule("error")
def mixed_content(site: AuditedSite) -> Faults:
    """Browsers block what a secure page loads over plain http. Load it over https."""
    for id, assets in site.assets.items():
        entry = site.tree.nodes[id].entry
        if entry.url.startswith("https:"):
            plain = (node.entry.url for node in assets if node.entry.url.startswith("http:"))
            yield from (Fault(entry, url, url) for url in plain)


@_rule("warning")
def slow_answer(site: AuditedSite) -> Faults:
    """The server took over a second to begin its answer. Cache the page, or find what is slow."""
    for id in audits.slower_than(site.db, _SLOWEST_MS):
        if site.tree.nodes[id].entry.in_scope:
            yield Fault(site.tree.nodes[id].entry)


@_rule("notice")
def uncompressed_answer(site: AuditedSite) -> Faults:
    """It would be several times smaller with gzip or Brotli. Turn compression on in the server."""
    if not site.is_folder:
        for id in audits.uncompressed_texts(site.db, _SMALLEST_TO_COMPRESS):
            yield Fault(site.tree.nodes[id].entry)


@_rule("notice")
def missing_security_headers(site: AuditedSite) -> Faults:
    """They limit the harm that injected or mislabelled content can do. Send them for all pages."""
    start = min((page.entry for page in site.pages.values()), key=lambda e: e.id, default=None)
    sent = audits.header_names(site.db, start.id) if start and not site.is_folder else None
    if start and sent:
        wanted = list(_SECURITY_HEADERS)
        if start.url.startswith("https:"):
            wanted.append("strict-transport-security")
        if missing := [name for name in wanted if name not in sent]:
            yield Fault(start, ", ".join(missing))
