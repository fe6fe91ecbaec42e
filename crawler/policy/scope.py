"""Which URLs belong to the site."""

from collections import defaultdict
from collections.abc import Iterable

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


class Scope:
    """`twins` are the www. twins that a start URL was seen to redirect to."""

    def __init__(self, kind: str, seeds: Iterable[str], twins: Iterable[str] = ()) -> None:
        self.kind = kind
        self.twins: list[str] = []
        self._prefixes: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for seed in seeds:
            self._prefixes[host_of(seed)] += (prefix_of(seed),)
        self._domains = tuple({"." + hostname_of(h).removeprefix("www.") for h in self._prefixes})
        for twin in twins:
            self.add_twin(twin)

    def add_twin(self, host: str) -> bool:
        """Take a host in if it is the twin of a start host."""
        if host in self._prefixes or twin_of(host) not in self._prefixes:
            return False
        self._prefixes[host] = self._prefixes[twin_of(host)]
        self.twins.append(host)
        return True

    def covers_host(self, host: str) -> bool:
        if self.kind == "domain":
            return ("." + hostname_of(host)).endswith(self._domains)
        return self.kind == "any" or host in self._prefixes

    def __contains__(self, url: str) -> bool:
        if self.kind == "any":
            return True
        host = host_of(url)
        if not self.covers_host(host):
            return False
        return self.kind != "prefix" or (path_of(url) + "/").startswith(self._prefixes[host])
