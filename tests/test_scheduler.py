"""The scheduler alone: no database, no threads and no clock but the one that a test passes in."""

import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config.model import Settings
from crawler.engine.scheduler import Scheduler, Share
from crawler.model import Outcome, PageTask, RobotsTask, Symptom, WitnessTask
from crawler.store.hosts import Host, Seat
from tests.support.engine import NoRules

FORBIDDEN = Symptom("ban", "status 403")


def share(host_id=1, count=0, slots=1, **host):
    tasks = [PageTask(f"http://h{host_id}/{n}", host_id, 0, id=n + 1) for n in range(count)]
    return Share(Host(host_id, f"h{host_id}", **host), slots, slots, 0, False, tasks)


def scheduler_with(*shares, rules=None, **settings):
    scheduler = Scheduler(Settings(workers=1, **settings), rules or NoRules())
    scheduler.accept(list(shares))
    return scheduler


def start_all(scheduler, now):
    scheduler.wake(now)
    return list(iter(lambda: scheduler.start_next(now), None))


def answer(scheduler, slot, now, symptom=None, pause=0):
    slot.started_at = now - 0.01
    scheduler.release(slot, now, pause)
    return scheduler.finish(slot, Outcome(slot.task, "done", symptom=symptom), now)


@pytest.fixture
def now():
    return time.monotonic()


def test_hosts_take_turns_and_none_gets_more_than_its_slots(now):
    scheduler = scheduler_with(share(1, count=5, slots=3), share(2, count=5, slots=1))
    slots = start_all(scheduler, now)
    assert [slot.task.url for slot in slots] == [
        "http://h1/0",
        "http://h2/0",
        "http://h1/1",
        "http://h1/2",
    ]
    answer(scheduler, slots[1], now)
    assert [slot.task.url for slot in start_all(scheduler, now)] == ["http://h2/1"]


@pytest.mark.parametrize(
    ("host", "settings", "pause"),
    [({}, {"delay": 0.5}, 0), ({"crawl_delay": 0.5}, {}, 0), ({}, {}, 0.5)],
)
def test_a_delay_or_a_pause_counts_from_the_answer(now, host, settings, pause):
    scheduler = scheduler_with(share(count=2, **host), **settings)
    (slot,) = start_all(scheduler, now)
    answer(scheduler, slot, now + 3, pause=pause)
    assert scheduler.wake(now + 3) == now + 3.5
    assert [len(start_all(scheduler, now + later)) for later in (3.4, 3.5)] == [0, 1]


def test_a_pace_spaces_the_starts_and_leaves_room_for_the_other_workers(now):
    scheduler = scheduler_with(share(count=3, slots=4, allowed=8, pace=0.05))
    assert [len(start_all(scheduler, now + later)) for later in (0, 0.09, 0.11)] == [1, 0, 1]


def test_a_long_wait_goes_back_to_the_database_with_the_urls(now):
    scheduler = scheduler_with(share(count=3))
    (slot,) = start_all(scheduler, now)
    scheduler.release(slot, now, pause=60)
    assert scheduler.take_surplus().closed == {}, "its page is still being parsed"
    scheduler.finish(slot, Outcome(slot.task, "done"), now)
    surplus = scheduler.take_surplus()
    assert [task.id for task in surplus.tasks] == [2, 3] and 59 < surplus.closed[1] <= 60
    assert scheduler.is_empty


def test_a_host_that_was_given_up_is_asked_no_more():
    surplus = scheduler_with(share(count=2, given_up=True)).take_surplus()
    assert len(surplus.tasks) == 2 and list(surplus.closed) == [1]


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 99))
def test_the_workers_shares_add_up_to_what_a_host_allows(allowed, workers, host_id):
    host = Host(host_id, "h", allowed=allowed)
    plans = [scheduler_with().plan([], [host], Seat(n, workers), False) for n in range(workers)]
    slots = [plan.shares[0].slots for plan in plans]
    assert sum(slots) == allowed and max(slots) - min(slots) <= 1


def test_a_connection_changes_hands_only_once_it_is_unused(now):
    scheduler = scheduler_with(share(count=8, slots=8, allowed=8))
    start_all(scheduler, now)
    host = Host(1, "h1", allowed=8, granted=8)
    (ours,) = scheduler.plan([host], [], Seat(0, 2), False).shares
    theirs = host._replace(granted=0, granted_to_others=ours.grant)
    (newcomers,) = scheduler_with().plan([], [theirs], Seat(1, 2), False).shares
    assert (ours.slots, ours.grant, newcomers.slots) == (4, 8, 0)


def test_with_more_hosts_than_room_each_gets_one_turn():
    scheduler = scheduler_with(max_connections=2)
    plan = scheduler.plan([], [Host(id, "h", allowed=8) for id in (1, 2, 3)], Seat(0, 1), False)
    assert [(each.slots, each.wanted) for each in plan.shares] == [(1, 8), (1, 8)]
    assert plan.turns == [1, 2]


def large_hosts(count, **fields):
    return [Host(id, "h", allowed=8, is_large=True, **fields) for id in range(1, count + 1)]


@pytest.mark.parametrize(("capacity", "slots"), [(256, 8), (64, 4), (16, 1)])
def test_large_hosts_take_turns_with_all_the_connections_that_can_be_spared(capacity, slots):
    scheduler = scheduler_with(max_connections=capacity)
    plan = scheduler.plan([], large_hosts(capacity + 1), Seat(0, 2), False)
    assert [each.slots for each in plan.shares] == [slots] * (capacity // slots)
    assert plan.turns == [each.host.id for each in plan.shares]


def test_a_turn_takes_no_connection_that_another_worker_holds():
    hosts = large_hosts(257, granted_to_others=6)
    plan = scheduler_with(max_connections=256).plan([], hosts, Seat(0, 2), False)
    assert {each.slots for each in plan.shares} == {2}


def test_a_turn_ends_once_its_urls_are_claimed():
    scheduler = scheduler_with(share(count=150, slots=8, allowed=8), max_connections=256)
    held, *due = large_hosts(300)
    plan = scheduler.plan([held._replace(granted=8)], due, Seat(0, 1), False)
    assert [each.wanted for each in plan.shares[:2]] == [42, 192]
    assert scheduler.take_surplus().tasks == []


@pytest.mark.parametrize(("slots", "throttles"), [(4, {1: 6}), (2, {})])
def test_a_turn_raises_a_throttle_only_if_it_has_used_the_connections(
    monkeypatch, slots, throttles
):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("crawler.engine.scheduler.time", clock)
    scheduler = scheduler_with(share(count=40, slots=slots, allowed=4), max_connections=256)
    held, *due = large_hosts(300)
    held = held._replace(allowed=4, granted=slots)
    scheduler.plan([held], due, Seat(0, 2), False)
    for second in range(1, 9):
        for slot in start_all(scheduler, second):
            answer(scheduler, slot, second)
    clock.monotonic = lambda: 9
    assert scheduler.plan([held], due, Seat(0, 2), False).throttles == throttles


def test_urls_wait_for_their_robots_txt(now):
    class Rules:
        known = False

        def lacks(self, origin):
            return not self.known

        def judge(self, task):
            return Outcome(task, "skipped") if task.id == 1 else None

    rules, first = Rules(), share(count=2)
    first.robots = [RobotsTask("http://h1/robots.txt", 1, 0)]
    scheduler = scheduler_with(first, rules=rules)
    (slot,) = start_all(scheduler, now)
    assert slot.task is first.robots[0] and scheduler.origins_without_rules([share()]) == set()
    answer(scheduler, slot, now)
    assert start_all(scheduler, now) == []
    rules.known = True
    assert [outcome.task.id for outcome in scheduler.accept([share()])] == [1]
    assert [slot.task.id for slot in start_all(scheduler, now)] == [2]


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [([FORBIDDEN], "outage"), ([None, FORBIDDEN], "done"), ([None, None], "retry")],
    ids=["a ban", "a forbidden section", "a ban that has ended"],
)
def test_a_run_of_refusals_stops_the_host_until_a_witness_has_spoken(now, answers, verdict):
    scheduler = scheduler_with(share(count=20))
    asked = 0
    while slots := start_all(scheduler, now):
        assert answer(scheduler, slots[0], now, FORBIDDEN) == []
        asked += 1
    again = share()
    assert asked == 8 and scheduler.in_need_of_witnesses(again).id == 1
    again.witnesses = [WitnessTask("http://h1/", 1, 0, id=99)]
    scheduler.accept([again])
    for symptom, url in zip(answers, ["http://h1/", "http://h1/7"], strict=False):
        (witness,) = start_all(scheduler, now)
        assert witness.task.url == url
        settled = answer(scheduler, witness, now, symptom)
    assert [(each.task.id, each.verdict) for each in settled] == [(n, verdict) for n in range(1, 9)]
