"""The frontier and the schema, on both kinds of database."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import inspect, select

from crawler.config.model import Settings
from crawler.links import Link, Links
from crawler.model import FetchedPage, Outcome, Role
from crawler.policy.admission import Admission
from crawler.store import frontier, hosts, progress, record, schema, tables, workers
from crawler.store.connect import connect
from crawler.store.expressions import in_batch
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
        page = FetchedPage(302, links=Links([Link(url(found), "redirect")]), location=url(found))
        return Outcome(task, "done", 302, page)
    return Outcome(task, "done", 200, FetchedPage(200, links=Links(Link(url(n)) for n in found)))


def claim(db, owner, count):
    tasks = frontier.next_tasks(db, {1: count})[1]
    frontier.take(db, owner, tasks)
    return tasks


def store(results, outcomes):
    results.store_pages(outcomes)
    results.store_links(1, 0)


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
        while not frontier.nothing_left(db, None):
            owner = chance.choice("ab")
            held += [(owner, task) for task in claim(db, owner, chance.randint(1, 3))]
            if chance.random() < 0.1:
                workers.retire(db, admission.settings, owner)
                held = [each for each in held if each[0] != owner]
            batch = [each for each in held if each[0] == owner and chance.random() < 0.5]
            held = [each for each in held if each not in batch]
            outcomes = [answer(task, site.get(int(task.url[14:]), [])) for _, task in batch]
            store(Results(graphs[owner], owner), outcomes)
        stored = {row.url: (row.depth, row.state) for row in db.rows(select(tables.urls))}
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
        results = Results(Graph(db, admission), "old")
        outcomes = [answer(task, [1])]
        results.find_targets(outcomes)
        results.store_pages(outcomes)
        results.store_links(1, 0)
        assert results.kept == [] and db.values(select(tables.urls.c.state)) == ["claimed"]
        assert db.rows(select(tables.edges)) == []


def test_a_url_that_another_worker_adds_after_the_look_up_is_not_added_twice(database):
    with connect(database, create=True) as db, db.write():
        admission = start(db)
        store(Results(Graph(db, admission), "a"), [answer(*claim(db, "a", 1), [1, 2])])
        ours, theirs = [answer(*claim(db, "a", 1), [3, 4])], [answer(*claim(db, "b", 1), [4, 5])]
        results = Results(Graph(db, admission), "a")
        results.find_targets(ours)
        store(Results(Graph(db, admission), "b"), theirs)
        store(results, ours)
        links = db.rows(select(tables.links.c.source, tables.links.c.target))
        pairs = [(0, 1), (0, 2), (1, 3), (1, 4), (2, 4), (2, 5)]
        assert sorted(links) == [(url(source), url(target)) for source, target in pairs]


def test_a_host_is_large_once_many_urls_are_taken_and_while_many_are_ready(database):
    with connect(database, create=True) as db, db.write():
        admission = start(db)
        store(Results(Graph(db, admission), "a"), [answer(*claim(db, "a", 1), range(1, 200))])
        was_large = []
        for _ in range(3):
            _, (host,) = hosts.held_and_due(
                db, admission.settings, "a", hosts.Seat(0, 1), db.now() + 1, most=1
            )
            was_large.append(bool(host.is_large))
            claim(db, "a", 70)
        assert was_large == [False, True, False]


@pytest.mark.parametrize("make", [schema.create, schema.migrate], ids=["scripts", "alembic"])
def test_the_tables_in_the_code_are_those_of_the_migrations(database, make):
    with connect(database, create=True) as db:
        with db.write():
            make(db)
        found = inspect(db.connection)
        own = {name for name in db.table_names() if not name.startswith("search_index")}
        assert own == {*tables.metadata.tables, "alembic_version"}
        assert not schema.is_outdated(db)
        for name, table in tables.metadata.tables.items():
            keys = found.get_pk_constraint(name)["constrained_columns"]
            assert keys == table.primary_key.columns.keys()
            assert [
                (c["name"], c["type"].python_type, c["nullable"] and c["name"] not in keys)
                for c in found.get_columns(name)
            ] == [(c.name, c.type.python_type, c.nullable) for c in table.c]
        assert {
            name: [column["name"] for column in found.get_columns(name)]
            for name in found.get_view_names()
        } == {name: view.c.keys() for name, view in tables.views.tables.items()}


TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(TEXTS, st.tuples(st.none() | TEXTS, st.integers(0, 2**31 - 1)), max_size=5))
def test_any_text_passes_through_a_batch_unchanged(database, values):
    table = tables.robots
    with connect(database, create=True) as db, pytest.raises(Undo), db.write():
        schema.create(db)
        db.insert(table, [{"origin": key} for key in values])
        db.update(table, [{"origin": k, "body": b, "attempts": n} for k, (b, n) in values.items()])
        rows = db.rows_for_batch(select(table).where(in_batch(table.c.origin)), list(values))
        assert {row.origin: (row.body, row.attempts) for row in rows} == values
        raise Undo
