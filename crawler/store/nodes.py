"""What a worker remembers of stored URLs, so that most links need no look-up."""

from collections.abc import Iterable
from operator import attrgetter

from crawler.model import UNREACHED
from crawler.policy.admission import Reach
from crawler.store.database import Database

_MOST_CACHED = 50_000
_URL = attrgetter("url")


class Node:
    """A URL's id and reach. It may lag behind the database, but is never ahead of it for long."""

    __slots__ = ("depth", "id", "redirects", "roles", "url")

    def __init__(self, id: int, depth: int, roles: int, redirects: int, url: str = "") -> None:
        self.id, self.depth, self.roles, self.redirects, self.url = id, depth, roles, redirects, url

    def improve(self, depth: int, roles: int, redirects: int) -> bool:
        if depth >= self.depth and not roles & ~self.roles and redirects >= self.redirects:
            return False
        self.depth = min(self.depth, depth)
        self.roles |= roles
        self.redirects = min(self.redirects, redirects)
        return True

    @property
    def reach(self) -> Reach:
        return Reach(self.depth, self.roles, self.redirects)


class Nodes(dict[str, Node]):
    """By URL. One that is new here gets a node with id 0, until `look_up` finds it stored."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._unknown: list[Node] = []

    def __missing__(self, url: str) -> Node:
        node = self[url] = Node(0, UNREACHED, 0, UNREACHED, url)
        self._unknown.append(node)
        return node

    def of(self, urls: Iterable[str]) -> list[Node]:
        if len(self) > _MOST_CACHED:
            self.clear()
        nodes = list(map(self.__getitem__, urls))
        self.look_up()
        return nodes

    def look_up(self) -> None:
        self._unknown = unknown = sorted((node for node in self._unknown if not node.id), key=_URL)
        for place, *stored in self._db.packed_batch(
            "batch.place, f.id, f.depth, f.roles, f.redirects",
            "FROM batch CROSS JOIN frontier f WHERE f.url = batch.url",
            "place:int url:text",
            list(enumerate(map(_URL, unknown), 1)),
        ):
            node = unknown[place - 1]
            node.id, node.depth, node.roles, node.redirects = stored
