"""The frontier and the schema, on both kinds of database."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crawler.config.model import Settings
from crawler.links import Link, Links
from crawler.model import Outcome, Page, Parsed, Role
from crawler.policy.admission import Admission
from crawler.store import claims, progress, record, schema, workers
from crawler.store.connect import connect, open_crawl
from crawler.store.graph import Graph
from crawler.store.results import Results

NODES = st.integers(0, 11)
# Each page has links, or else redirects.
SITES = st.dictionaries(NODES, st.lists(NODES, max_size=4, unique=True) | NODES)


def url(node):
    return f"http://a.test/{node}"


def start(db, **values):
    admission = Admission(Settings(start_urls=[url(0)], **values))
    schema.create(db)
    record.create(db, {})
    Graph(db, admission).seed([url(0)], Role.START | Role.PAGE)
    return admission


def answer(task, found):
    if isinstance(found, int):
        page = Page(Parsed(), links=Links([Link(url(found), "redirect")]), location=url(found))
        return Outcome(task, "done", 302, page)
    return Outcome(task, "done", 200, Page(Parsed(), links=Links(Link(url(n)) for n in found)))


def claim(db, owner, count):
    tasks = claims.next_tasks(db, {1: count})[1]
    claims.take(db, owner, tasks)
    return tasks


def shortest_depths(site, max_depth):
    depths, waiting = {0: 0}, [0]
    for node in waiting:
        found = site.get(node, []) if depths[node] <= max_depth else []
        for target, cost in [(found, 0)] if isinstance(found, int) else [(n, 1) for n in found]:
            if depths[node] + cost < depths.get(target, 99):
                depths[target] = depths[node] + cost
                waiting.append(target)
    return {url(n): (d, "done" if d <= max_depth else "skipped") for n, d in depths.items()}


class Undo(Exception):
    pass


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SITES, st.integers(0, 4), st.randoms(use_true_random=True))
def test_any_order_of_answers_and_deaths_gives_the_shortest_depths(
    database, site, max_depth, chance
):
    with connect(database, create=True) as db, pytest.raises(Undo), db.write():
        admission = start(db, max_depth=max_depth)
        graphs = {owner: Graph(db, admission) for owner in "ab"}
        held = []
        while not claims.nothing_left(db, None):
            owner = chance.choice("ab")
            held += [(owner, task) for task in claim(db, owner, chance.randint(1, 3))]
            if chance.random() < 0.1:
                workers.retire(db, admission.settings, owner)
                held = [each for each in held if each[0] != owner]
            batch = [each for each in held if each[0] == owner and chance.random() < 0.5]
            held = [each for each in held if each not in batch]
            outcomes = [answer(task, site.get(int(task.url[14:]), [])) for _, task in batch]
            Results(db, graphs[owner], owner, outcomes).save(1, 0)
        stored = {row[0]: (row[1], row[2]) for row in db.rows("SELECT url, depth, state FROM urls")}
        assert stored == shortest_depths(site, max_depth)
        assert progress.counts(db).done == sum(state == "done" for _, state in stored.values())
        raise Undo


def test_a_result_from_an_owner_that_lost_its_claim_is_dropped(database):
    with connect(database, create=True) as db, db.write():
        admission = start(db)
        (task,) = claim(db, "old", 1)
        assert claim(db, "new", 1) == []
        workers.retire(db, admission.settings, "old")
        assert claim(db, "new", 1) == [task]
        assert Results(db, Graph(db, admission), "old", [answer(task, [1])]).kept == []
        assert db.rows("SELECT state FROM urls") == [("claimed",)]


def test_alembic_makes_the_same_tables(database):
    with connect(database, create=True) as db:
        with db.write():
            schema.create(db)
            direct = db.table_names(), db.rows("SELECT * FROM alembic_version")
            schema.drop(db)
        with db.write():
            schema.migrate(db)
        assert (db.table_names(), db.rows("SELECT * FROM alembic_version")) == direct


def test_an_older_database_is_upgraded_when_it_is_opened(database, tmp_path, monkeypatch):
    with connect(database, create=True) as db, db.write():
        start(db)
    versions = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations") / "versions"
    script = (versions / "0001_initial.py").read_text().replace('"0001"', '"9000"')
    (versions / "9000_next.py").write_text(
        script.replace("= None", f'= "{max(schema._scripts())}"')
    )
    (versions / "9000_next.sql").write_text("ALTER TABLE frontier ADD COLUMN note TEXT;\n")
    monkeypatch.setattr(schema, "MIGRATIONS", versions.parent)
    with open_crawl(database) as db:
        assert db.rows("SELECT url, note FROM frontier") == [(url(0), None)]
