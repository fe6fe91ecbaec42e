"""What one attempt makes of each kind of answer."""

import time

import pytest
import requests

from crawler.config.model import Settings
from crawler.engine.commit import Assignment
from crawler.engine.components import Components
from crawler.engine.scheduler import Scheduler, Share
from crawler.engine.worker import Worker
from crawler.model import PageTask, RobotsTask
from crawler.store.hosts import Host
from tests.support.engine import NoRules
from tests.support.mock import mocked_web

URL = "https://site.test/"


@pytest.fixture
def web():
    with mocked_web() as mock:
        yield mock


def visit(attempts=0, robots=False, **values):
    settings = Settings(start_urls=[URL], allow_private=False, **values)
    share = Share(Host(1, "site.test"), slots=1, grant=1, wanted=1, is_open=False)
    if robots:
        share.robots = [RobotsTask(URL + "robots.txt", 1, attempts)]
    else:
        share.tasks = [PageTask(URL, 1, attempts, id=1)]
    scheduler = Scheduler(settings, NoRules())
    scheduler.accept([share])
    scheduler.wake(time.monotonic())
    slot = scheduler.start_next(time.monotonic())
    return Worker(Components(settings), Assignment("run-00-1", 0)).fetch(slot)


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(s, "done") for s in (200, 204, 301, 400, 401, 404, 410, 501)]
    + [(s, "retry") for s in (206, 408, 500, 502, 503, 504)]
    + [(429, "deferred")],
)
def test_which_statuses_are_final(web, status, verdict):
    web.get(URL, status=status)
    assert visit().verdict == verdict


def test_waits_double_with_jitter_until_the_attempts_run_out(web):
    web.get(URL, body=requests.ConnectionError("reset"))
    for attempts, least in enumerate([2, 4, 8]):
        waits = {visit(attempts, backoff=2).wait for _ in range(5)}
        assert len(waits) == 5 and least <= min(waits) and max(waits) <= least + 1
    last = visit(attempts=3)
    assert (last.verdict, last.error) == ("failed", "connection: reset")


@pytest.mark.parametrize(
    ("status", "value", "pause"),
    [
        (429, "7", 7),
        (503, "Wed, 21 Oct 2015 07:29:30 GMT", 90),
        (503, "Wed, 21 Oct 2015 07:00:00 GMT", 0),
        (503, "9" * 400, 300),
        (429, "soon", 0.5),
        (429, "-1", 0.5),
        (500, "7", 0),
    ],
)
def test_retry_after(web, status, value, pause):
    web.get(
        URL, status=status, headers={"Retry-After": value, "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}
    )
    outcome = visit()
    assert outcome.pause == pause <= outcome.wait


@pytest.mark.parametrize(
    ("location", "expected"),
    [("a b#c", URL + "a%20b"), ("/\xd0\xb4", URL + "%D0%B4"), ("http://[", None), ("", None)],
)
def test_a_redirect_is_recorded_and_not_followed(web, location, expected):
    web.get(URL, status=302, headers={"Location": location})
    assert visit().page.location == expected and len(web.calls) == 1


def test_robots_txt_follows_five_redirects_without_credentials(web):
    web.get(URL + "robots.txt", status=301, headers={"Location": "https://cdn.test/1"})
    for hop in range(1, 5):
        web.get(f"https://cdn.test/{hop}", status=302, headers={"Location": str(hop + 1)})
    web.get("https://cdn.test/5", body="Disallow: /x\n" * 100_000)
    text = visit(robots=True, bearer_token="t").robots_text
    assert 500 << 10 < len(text) <= 512 << 10 and text.endswith("/x\n")
    assert ["Authorization" in call.request.headers for call in web.calls] == [True] + [False] * 5
