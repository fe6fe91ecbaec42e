"""A worker's transaction on a real database, with the connection cut at the worst moments."""

import time
from types import SimpleNamespace

import pytest
import structlog

from crawler.config.model import Settings
from crawler.engine.commit import Assignment, CommitBatch, Committer, LeaseLost
from crawler.engine.cookies import SharedCookies
from crawler.engine.scheduler import Scheduler
from crawler.errors import ConnectionLost
from crawler.links import Link, Links
from crawler.model import FetchedPage, Outcome, Role
from crawler.policy.admission import Admission
from crawler.store import record, schema, workers
from crawler.store.connect import connect
from crawler.store.graph import Graph
from tests.support.engine import NoRules

START = "http://a.test/"


class FakeWorker:
    """Commits as a worker does, and answers its URLs itself."""

    def __init__(self, database, seat=0, **values):
        self.settings = Settings(start_urls=[START], workers=1, connections=2, **values)
        self._database = database
        # `before` or `after`: when the next commit loses its connection.
        self.cut = None
        self.scheduler = Scheduler(self.settings, NoRules())
        pool = SimpleNamespace(tasks=self.scheduler.tasks, is_idle=True)
        self.committer = Committer(
            Assignment(f"run-{seat}-1", 0),
            Admission(self.settings),
            self.scheduler,
            SharedCookies(),
            pool,
            self._connect,
            structlog.get_logger(),
        )

    def _connect(self):
        db = connect(self._database)
        run_sql = db.run_sql

        def run_or_cut(sql, parameters=None):
            if sql != "COMMIT" or not self.cut:
                return run_sql(sql, parameters)
            if self.cut == "after":
                run_sql(sql)
            self.cut = None
            raise ConnectionLost("cut")

        db.run_sql = run_or_cut
        return db

    def commit(self, outcomes=(), **fields):
        claims = self.committer.commit(CommitBatch(list(outcomes), **fields))
        self.scheduler.accept(claims.shares)
        return claims

    def answer_all(self, links=()):
        outcomes, now = [], time.monotonic()
        self.scheduler.wake(now)
        while slot := self.scheduler.start_next(now):
            page = FetchedPage(200, links=Links(Link(START + name) for name in links))
            self.scheduler.release(slot, now)
            outcomes += self.scheduler.finish(slot, Outcome(slot.task, "done", 200, page), now)
        return outcomes


@pytest.fixture
def worker(database):
    worker = FakeWorker(database)
    with connect(database, create=True) as db, db.write():
        schema.create(db)
        record.create(db, {})
        Graph(db, Admission(worker.settings)).seed([START], Role.START | Role.PAGE)
    worker.commit()
    return worker


def test_one_transaction_stores_a_page_with_its_links_and_claims_the_next(cli, worker):
    claims = worker.commit(worker.answer_all(links="abc"))
    assert [task.url for task in claims.shares[0].tasks] == [START + "a", START + "b"]
    assert cli.column("state") == {"/": "done", "/a": "claimed", "/b": "claimed", "/c": "pending"}
    assert not worker.commit(worker.answer_all()).nothing_left
    assert worker.commit(worker.answer_all()).nothing_left


@pytest.mark.parametrize("cut", ["before", "after"])
def test_a_commit_that_may_or_may_not_have_gone_through(cli, worker, cut):
    worker.cut = cut
    worker.commit(worker.answer_all(links="abc"))
    assert worker.cut is None
    claimed = cli.sql("SELECT url FROM frontier WHERE state = 'claimed' ORDER BY 1")
    assert claimed == [(task.url,) for task in worker.scheduler.tasks()] and len(claimed) == 2
    while not worker.commit(worker.answer_all()).nothing_left:
        pass
    assert cli.sql("SELECT state, attempts, count(*) FROM urls GROUP BY 1, 2") == [("done", 1, 4)]
    assert cli.sql("SELECT count(*) FROM links") == [(3,)]
    assert cli.sql("SELECT taken FROM hosts") == [(4,)]


def test_a_retired_worker_stores_nothing(cli, database, worker):
    outcomes = worker.answer_all(links="a")
    with connect(database) as db, db.write():
        workers.retire(db, worker.settings, "run-0-1")
    with pytest.raises(LeaseLost):
        worker.commit(outcomes)
    assert cli.column("state") == {"/": "pending"} and cli.sql("SELECT * FROM pages") == []


def test_two_workers_never_hold_more_connections_than_the_host_allows(cli, database, worker):
    other = FakeWorker(database, seat=1)
    worker.commit(worker.answer_all(links="abcdefghij"))
    for each in (other, worker, other, worker, other):
        each.commit(each.answer_all())
        assert worker.scheduler.slots + other.scheduler.slots <= 2
    assert cli.sql("SELECT slots FROM grants") == [(1,), (1,)]


def test_the_last_commit_gives_everything_back(cli, worker):
    worker.commit(worker.answer_all(links="abc"))
    worker.commit(surplus=worker.scheduler.take_surplus(everything=True), is_last=True)
    assert sorted(cli.column("state").values()) == ["done", "pending", "pending", "pending"]
    assert cli.sql("SELECT * FROM grants") == [] == cli.sql("SELECT * FROM workers")
