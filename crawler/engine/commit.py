"""A worker's one transaction: a batch of outcomes goes in, and the next claims come out.

So a page is never done without its links. The worker takes on nothing until it has committed.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from crawler.engine.cookies import SharedCookies
from crawler.engine.scheduler import Scheduler, Share, Surplus
from crawler.errors import ConnectionLost
from crawler.logs import Log
from crawler.model import Cookie, Outcome, PageTask, RobotsTask, Task, is_of_page, is_of_robots
from crawler.policy.admission import Admission
from crawler.store import cookies, frontier, health, hosts, record, robots, witnesses, workers
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.hosts import Seat
from crawler.store.results import Results
from crawler.store.robots import StoredRobots
from crawler.urls import host_of, origin_of

# A lease is renewed when no more than this share of it is left.
_RENEW_AT_SHARE = 0.75
# After the database was away, the other workers get this long to renew their leases.
_GRACE = 5
_RECONNECT_WAIT = 0.25


class LeaseLost(Exception):
    """The other workers took this one for dead, and have its claims."""


@dataclass(frozen=True)
class Assignment:
    """Who a worker is. Its id is the run's id, its seat and its generation, joined by dashes."""

    id: str
    supervisor: int
    # Earlier workers in this seat whose claims may still stand, and whether each crashed.
    predecessors: dict[str, bool] = field(default_factory=dict)


@dataclass
class CommitBatch:
    """What a worker brings. It is sent again as it is if the connection is lost."""

    outcomes: list[Outcome[Task]] = field(default_factory=list)
    cookies: list[Cookie] = field(default_factory=list)
    surplus: Surplus = field(default_factory=Surplus)
    timing: record.Timing | None = None
    cpu_bound: bool = False
    # The worker leaves with this commit, and claims nothing.
    is_last: bool = False


@dataclass
class Claims:
    """What a worker gets."""

    now: float
    shares: list[Share] = field(default_factory=list)
    rules: list[StoredRobots] = field(default_factory=list)
    cookies: list[Cookie] = field(default_factory=list)
    cookie_serial: int = 0
    nothing_left: bool = False

    @property
    def has_tasks(self) -> bool:
        return any(share.tasks for share in self.shares)


class WorkInHand(Protocol):
    """What a commit needs of the pool."""

    @property
    def is_idle(self) -> bool: ...

    def tasks(self) -> list[Task]: ...

    def hold_back(self) -> None: ...


class Committer:
    """Owns a worker's connection to the database, and its place on the roster."""

    def __init__(
        self,
        assignment: Assignment,
        admission: Admission,
        scheduler: Scheduler,
        jars: SharedCookies,
        pool: WorkInHand,
        connect: Callable[[], Database],
        log: Log,
    ) -> None:
        self._assignment = assignment
        self._owner = assignment.id
        self._admission = admission
        self._settings = admission.settings
        self._scheduler = scheduler
        self._jars = jars
        self._pool = pool
        self._connect = connect
        self._log = log
        # It lasts as long as the connection, since a rollback would leave its memory wrong.
        self._graph: Graph | None = None
        self._connected_at = 0.0
        self._is_enrolled = False
        # A URL that is suspected of crashing workers is fetched with no other in hand.
        self._has_suspect = False

    def commit(self, batch: CommitBatch) -> Claims:
        """Rides out a restart of the database server."""
        give_up = time.monotonic() + self._settings.max_outage
        while True:
            try:
                return self._transaction(self._graph or self._open(batch), batch)
            except ConnectionLost as error:
                if self._graph:
                    self._log.warning("lost the database; trying again", error=str(error))
                    self._graph.db.close()
                    self._graph = None
                if time.monotonic() > give_up:
                    raise
                time.sleep(_RECONNECT_WAIT)

    def _open(self, batch: CommitBatch) -> Graph:
        db = self._connect()
        db.prepare_for_crawling(self._settings.lease)
        self._graph = Graph(db, self._admission)
        self._connected_at = time.monotonic()
        with db.write():
            if self._is_enrolled:
                self._drop_unknown_claims(db, batch)
            else:
                self._enrol(db)
        self._is_enrolled = True
        return self._graph

    def _enrol(self, db: Database) -> None:
        for worker, crashed in self._assignment.predecessors.items():
            workers.retire(db, self._settings, worker, crashed)
        workers.enrol(db, self._owner, self._assignment.supervisor, self._settings.lease)

    def _drop_unknown_claims(self, db: Database, batch: CommitBatch) -> None:
        """The commit that was cut off may have gone through, with claims that never arrived."""
        known = self._pool.tasks() + [outcome.task for outcome in batch.outcomes]
        ids = {task.id for task in known if isinstance(task, PageTask)}
        frontier.give_back(db, self._owner, frontier.held_by(db, self._owner) - ids)
        robots.release_all(db, self._owner)
        robots.set_owner(db, self._owner, _robots_origins(known))

    def _transaction(self, graph: Graph, batch: CommitBatch) -> Claims:
        db = graph.db
        of_pages = list(filter(is_of_page, batch.outcomes))
        results = Results(graph, self._owner)
        # In a large frontier these look-ups would be a fifth of the time under the lock.
        if not db.locks_late:
            results.find_targets(of_pages)
        with db.write_locking_late():
            # Our other threads would take the core, while other workers wait for the lock.
            if batch.cpu_bound and not db.locks_late:
                self._pool.hold_back()
            results.store_pages(of_pages)
            db.lock()
            claims = Claims(db.now())
            seat = self._check_in(db, claims.now)
            claims.cookie_serial = self._store(graph, batch, results, claims.now)
            self._give_back(db, batch.surplus, claims.now)
            if batch.is_last:
                workers.retire(db, self._settings, self._owner)
            else:
                self._claim(db, claims, seat, batch.cpu_bound)
        return claims

    def _check_in(self, db: Database, now: float) -> Seat:
        """Renew the lease, and retire the workers whose leases have ended."""
        lease = self._settings.lease
        leases = workers.leases(db)
        if self._owner not in leases:
            raise LeaseLost
        if leases[self._owner] - now < _RENEW_AT_SHARE * lease:
            workers.renew(db, self._owner, now + lease)
        if time.monotonic() - self._connected_at > min(_GRACE, lease):
            # Workers of this run are left to their supervisor, which knows for sure.
            run = self._owner.partition("-")[0]
            for worker, ends_at in list(leases.items()):
                if ends_at < now and not worker.startswith(run):
                    workers.retire(db, self._settings, worker)
                    del leases[worker]
        return Seat(list(leases).index(self._owner), len(leases))

    def _store(self, graph: Graph, batch: CommitBatch, results: Results, now: float) -> int:
        """Returns the serial of the last change to a cookie."""
        db = graph.db
        counters = record.counters(db, is_storing=bool(batch.outcomes or batch.cookies))
        self._admission.scope.learn(counters.detours)
        cookie_serial = counters.cookie_serial
        if batch.cookies:
            cookie_serial = counters.serial
            cookies.save(db, batch.cookies, cookie_serial)
        if batch.outcomes:
            of_robots = list(filter(is_of_robots, batch.outcomes))
            results.store_links(counters.serial, now)
            robots.save(db, graph, of_robots, now)
            health.record(db, self._settings, [*of_robots, *results.kept], now)
            if cookie_serial:
                frontier.retry_cookie_loops(db, results.kept, self._settings.max_redirects)
        if batch.timing:
            record.add_timing(db, batch.timing, now)
        return cookie_serial

    def _give_back(self, db: Database, surplus: Surplus, now: float) -> None:
        ids = [task.id for task in surplus.tasks if isinstance(task, PageTask)]
        frontier.give_back(db, self._owner, ids)
        robots.set_owner(db, None, _robots_origins(surplus.tasks))
        hosts.set_grants(db, self._owner, dict.fromkeys(surplus.closed, 0))
        hosts.postpone(db, {id: now + wait for id, wait in surplus.closed.items()})

    def _claim(self, db: Database, claims: Claims, seat: Seat, cpu_bound: bool) -> None:
        frontier.end_waits(db, claims.now)
        claims.shares = self._claim_hosts(db, seat, claims.now, cpu_bound)
        self._claim_robots(db, claims)
        for share in claims.shares:
            if doubted := self._scheduler.in_need_of_witnesses(share):
                share.witnesses = witnesses.find(db, doubted, self._settings.has_credentials)
        names = [share.host.name for share in claims.shares]
        claims.cookies = cookies.changed_since(db, self._jars.outdated(names, claims.cookie_serial))
        if not claims.has_tasks and self._pool.is_idle:
            claims.nothing_left = frontier.nothing_left(db, self._settings.max_pages)

    def _claim_hosts(self, db: Database, seat: Seat, now: float, cpu_bound: bool) -> list[Share]:
        # One more than there is room for shows whether hosts are waiting.
        most = self._scheduler.room + 1
        held, due = hosts.held_and_due(db, self._settings, self._owner, seat, now, most)
        plan = self._scheduler.plan(held, due, seat, cpu_bound)
        hosts.set_throttles(db, plan.throttles, self._settings.connections)
        hosts.postpone(db, dict.fromkeys(plan.turns, now))
        found = self._claim_urls(db, plan.shares)
        # A new host is taken only with work in hand.
        shares = [share for share in plan.shares if share.is_open or found.get(share.host.id)]
        before = {host.id: host.granted for host in held}
        grants = dict.fromkeys(before, 0)
        for share in shares:
            share.tasks = found.get(share.host.id, [])
            grants[share.host.id] = share.grant
        changed = {id: slots for id, slots in grants.items() if slots != before.get(id)}
        hosts.set_grants(db, self._owner, changed)
        return shares

    def _claim_urls(self, db: Database, shares: list[Share]) -> dict[int, list[PageTask]]:
        if self._has_suspect and not self._pool.is_idle:
            return {}
        found = frontier.next_tasks(db, self._within_budgets(db, shares))
        tasks = [task for host_tasks in found.values() for task in host_tasks]
        suspects = [task for task in tasks if task.crashes >= workers.SUSPECT_CRASHES]
        self._has_suspect = bool(suspects)
        if suspects:
            # Finish all else first, then hold this one URL and no other.
            tasks = suspects[:1] if self._pool.is_idle else []
            hosts.wake(db, found.keys())
            found = {task.host_id: [task] for task in tasks}
        frontier.take(db, self._owner, tasks)
        return found

    def _within_budgets(self, db: Database, shares: list[Share]) -> dict[int, int]:
        """How many URLs to claim from each host."""
        settings = self._settings
        left = settings.max_pages - frontier.total_taken(db) if settings.max_pages else None
        wanted = {}
        for share in shares:
            count = share.wanted
            if count and settings.max_pages_per_host:
                count = min(count, settings.max_pages_per_host - share.host.taken)
                if count <= 0:
                    frontier.skip_over_budget(db, share.host.id)
            if left is not None:
                count = min(count, left)
                left -= max(0, count)
            if count > 0:
                wanted[share.host.id] = count
        return wanted

    def _claim_robots(self, db: Database, claims: Claims) -> None:
        origins = self._scheduler.origins_without_rules(claims.shares)
        claims.rules, to_fetch = robots.read_or_claim(db, self._owner, origins, claims.now)
        shares = {share.host.name: share for share in claims.shares}
        for stored in to_fetch:
            share = shares[host_of(stored.origin)]
            url = f"{stored.origin}/robots.txt"
            share.robots.append(RobotsTask(url, share.host.id, stored.attempts))


def _robots_origins(tasks: list[Task]) -> list[str]:
    return [origin_of(task.url) for task in tasks if isinstance(task, RobotsTask)]
