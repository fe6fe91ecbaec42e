"""Which URLs belong to the site."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from crawler.urls import host_of, hostname_of, path_of


def twin_of(host: str) -> str:
    return host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"


def prefix_of(url: str) -> str:
    """The directory that a start URL stands for: /abc and /abc/index.html both give /abc/."""
    directory, _, name = path_of(url).rpartition("/")
    extension = name.rpartition(".")[2] if "." in name else ""
    # A version such as /docs/3.11 is a directory.
    is_file = extension[:1].isalpha() and len(extension) > 1
    return f"{directory}/" if is_file or not name else f"{directory}/{name}/"


def _directories_above(path: str) -> Iterator[str]:
    """/a/b gives /, /a/ and /a/b/."""
    return accumulate(f"{segment}/" for segment in path.split("/"))


def _domains_above(hostname: str) -> Iterator[str]:
    """a.example.com gives itself, example.com and com."""
    labels = hostname.split(".")
    return (".".join(labels[start:]) for start in range(len(labels)))


class Detours(NamedTuple):
    """What the redirects of the start URLs have added to the scope."""

    # The www. twins of start hosts.
    twins: list[str]
    # For the scope `prefix`: the URLs on the way, each with whether it is the page at the end.
    landings: dict[str, bool]


class Scope:
    """Owns the hosts and prefixes of the site. `mount` is the address of a folder that is read."""

    def __init__(self, kind: str, seeds: Collection[str], mount: str | None = None) -> None:
        self.kind = kind
        self.detours = Detours([], {})
        self._seeds = frozenset(seeds)
        self._prefixes: dict[str, set[str]] = defaultdict(set)
        for seed in seeds:
            self._prefixes[host_of(seed)].add(prefix_of(seed))
        self._domains = {hostname_of(host).removeprefix("www.") for host in self._prefixes}
        self._mount = mount if mount and path_of(mount) != "/" else None

    def learn(self, stored: Detours) -> None:
        for twin in set(stored.twins).difference(self._prefixes):
            self._add_twin(twin)
        for url, is_page in stored.landings.items() - self.detours.landings.items():
            self._add_landing(url, is_page)

    def follow_start(self, url: str, location: str) -> bool:
        """For a start URL, or a URL on its way, that redirects. True if the scope has grown."""
        found_twin = self._add_twin(host_of(location))
        is_on_the_way = url in self._seeds or url in self.detours.landings
        if self.kind != "prefix" or not is_on_the_way or not self.covers_host(host_of(location)):
            return found_twin
        return self._add_landing(location, is_page=False) or found_twin

    def end_start(self, url: str) -> bool:
        """For such a URL that gave a page: the prefix comes along. True if the scope has grown."""
        return url in self.detours.landings and self._add_landing(url, is_page=True)

    def _add_twin(self, host: str) -> bool:
        if host in self._prefixes or twin_of(host) not in self._prefixes:
            return False
        self._prefixes[host] = self._prefixes[twin_of(host)]
        self.detours.twins.append(host)
        return True

    def _add_landing(self, url: str, is_page: bool) -> bool:
        landings = self.detours.landings
        if url in landings and (landings[url] or not is_page):
            return False
        landings[url] = is_page
        if is_page:
            self._prefixes[host_of(url)].add(prefix_of(url))
        return True

    def covers_host(self, host: str) -> bool:
        if self.kind == "domain":
            return not self._domains.isdisjoint(_domains_above(hostname_of(host)))
        return self.kind == "any" or host in self._prefixes

    def is_beside_folder(self, url: str) -> bool:
        """Whether it is on the folder's host, but outside the path where the folder is deployed."""
        if not self._mount or host_of(url) != host_of(self._mount):
            return False
        return not (path_of(url) + "/").startswith(path_of(self._mount))

    def __contains__(self, url: str) -> bool:
        if self._mount and self.is_beside_folder(url):
            return False
        if self.kind == "any":
            return True
        host = host_of(url)
        if not self.covers_host(host):
            return False
        if self.kind != "prefix" or url in self.detours.landings:
            return True
        return not self._prefixes[host].isdisjoint(_directories_above(path_of(url)))
