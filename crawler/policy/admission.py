"""Whether a URL is to be fetched, given how the crawl has reached it."""

import re
from typing import NamedTuple

from crawler.config.model import Settings
from crawler.config.start import seed_urls
from crawler.model import UNREACHED, Role
from crawler.patterns import Patterns
from crawler.policy.filters import exclude_filter, include_filter, trap_filter
from crawler.policy.ordering import Ordering, breadth_first
from crawler.policy.scope import Detours, Scope
from crawler.policy.unsafe import why_unsafe
from crawler.urls import host_of, path_of

# The reasons to skip that come from a fetch or a budget, and not from `Admission.judge`. A better
# way to the URL changes nothing about them; only a change to the setting named here does.
FETCH_REASONS = {
    "robots": "robots",
    "private": "allow_private",
    "filter": "url_filter",
    "max_size": "max_size",
    "max_file_size": "max_file_size",
    "max_links": "max_links",
    "max_parse_time": "max_parse_time",
    "max_pages": "max_pages",
    "max_pages_per_host": "max_pages_per_host",
}
_STATIC_FILE = re.compile(
    r"\.(css|m?js|png|gif|jpe?g|svg|webp|avif|ico|woff2?|[ot]tf|eot|mp[34]|webm)$", re.IGNORECASE
)


class Reach(NamedTuple):
    """The best way known to a URL. Each part only ever improves, so arrival order is moot."""

    depth: int
    roles: int
    redirects: int


class Skip(NamedTuple):
    """Why a URL is not fetched, and by which rule."""

    reason: str
    detail: str | None = None


# Not for good: the URL waits in its family, and is skipped only if its turn never comes.
NEEDS_CREDIT = Skip("trap", "nothing vouches for it")


class Admission:
    """Owns the rules that need no request: scope, patterns, depth, unsafe links and plain traps."""

    def __init__(
        self, settings: Settings, detours: Detours | None = None, ordering: Ordering = breadth_first
    ) -> None:
        self.settings = settings
        self.seeds = frozenset(seed_urls(settings.start_urls, settings.folder_origin))
        mount = f"{settings.folder_origin}/" if settings.folder else None
        self.scope = Scope(settings.scope, self.seeds, mount)
        if detours:
            self.scope.learn(detours)
        self.ordering = ordering
        self._excluded = exclude_filter(settings.exclude)
        self._not_included = include_filter(settings.include)
        self._trapped = trap_filter(settings)
        self._followed_anyway = Patterns(settings.follow_unsafe)
        self._no_traps = Patterns(settings.follow_traps)
        self._logged_in = settings.has_credentials

    def follow(self, source: Reach, kind: str, nofollow: int, vouched: bool) -> Reach:
        """How an edge reaches its target."""
        trust = Role.VOUCHED if vouched else 0
        if kind == "redirect":
            roles = source.roles & ~(Role.BOUNCED | Role.SEED)
            return Reach(source.depth, roles, source.redirects + 1)
        if kind == "asset":
            return Reach(source.depth, Role.ASSET | trust, 0)
        if kind == "index":
            # Indexes that list indexes count as redirects, which ends an endless chain.
            return Reach(source.depth, Role.SITEMAP | trust, source.redirects + 1)
        if kind == "action":
            return Reach(source.depth + 1, Role.ACTION | trust, 0)
        role = Role.NOFOLLOW if nofollow and self.settings.obey_nofollow else Role.PAGE
        return Reach(source.depth + 1, role | trust, 0)

    def judge(self, url: str, reach: Reach) -> Skip | None:
        settings = self.settings
        depth, roles, redirects = reach
        if depth == UNREACHED:
            return Skip("unlinked", "nothing links to it any more")
        if roles & Role.SEED and url in self.seeds:
            return None
        if roles & Role.ACTION and not roles & Role.PAGE:
            if not self._followed_anyway.first_match(url):
                return Skip("unsafe", "its links ask for confirmation, or are not sent as GET")
            roles |= Role.PAGE
        if skip := self._unwanted(url, roles):
            return skip
        if detail := self._unsafe(url, roles):
            return Skip("unsafe", detail)
        if settings.exclude and (detail := self._excluded(url)):
            return Skip("excluded", detail)
        if not roles & (Role.START | Role.SITEMAP) and not self._wanted_asset(url, roles):
            if settings.include and url in self.scope and (detail := self._not_included(url)):
                return Skip("excluded", detail)
            if settings.max_depth is not None and depth > settings.max_depth:
                return Skip("depth")
        if redirects > settings.max_redirects:
            return Skip("max_redirects", f"after more than {settings.max_redirects} redirects")
        if detail := self._trapped(url):
            return Skip("trap", detail)
        if roles & (Role.VOUCHED | Role.ON_CREDIT) or self._no_traps.first_match(url):
            return None
        return NEEDS_CREDIT

    def _unsafe(self, url: str, roles: int) -> str | None:
        detail = why_unsafe(url, self._logged_in)
        if not detail or self._followed_anyway.first_match(url):
            return None
        # Every visitor's browser loads /icons/delete/16.png, so that does nothing.
        is_static_asset = roles & Role.ASSET and _STATIC_FILE.search(path_of(url))
        return None if is_static_asset else detail

    def _wanted_asset(self, url: str, roles: int) -> bool:
        settings = self.settings
        if not (roles & Role.ASSET and (settings.assets or settings.external_assets)):
            return False
        return settings.external or settings.external_assets or self.scope.covers_host(host_of(url))

    def _unwanted(self, url: str, roles: int) -> Skip | None:
        inside = url in self.scope
        if roles & Role.PAGE and (inside or (self.settings.external and not roles & Role.START)):
            return None
        # The folder tells whether such a link has forgotten the base path.
        if roles & Role.PAGE and self.scope.is_beside_folder(url):
            return None
        if roles & Role.SITEMAP and self.scope.covers_host(host_of(url)):
            return None
        if self._wanted_asset(url, roles):
            return None
        if not inside:
            return Skip("scope")
        return Skip("nofollow" if roles & Role.NOFOLLOW else "asset")
