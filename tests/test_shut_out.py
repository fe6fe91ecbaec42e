"""Bans, lost sessions, rate limits and the login form."""

import json
import secrets
import threading
import time

import pytest

from crawler.policy.rate_limit import RateLimit
from tests.support.server import fan, links, redirect, tree

FORM = """<title>Sign in</title><form action="/search"><input name=q></form>
<form method=post action="/session"><input type=hidden name=csrf value="{csrf}">
<input name=user><input type=password name=word><button name=go value=yes>Go</button></form>"""
MENU = links(*(f"/p{number}" for number in range(1, 12)))
FRAMED = f"<title>Wiki</title>{MENU}<div><h1>Geen toegang</h1><form><input type=password></div>"
TURN_AWAY = {
    "redirect": lambda handler: redirect(f"/login?next={handler.target}"),
    "unnamed gate": lambda handler: redirect("/porte"),
    "single sign-on": lambda handler: redirect("https://sso.invalid/start"),
    "form in place": lambda handler: FORM,
    "form in the site's frame": lambda handler: FRAMED,
    "login box": lambda handler: f"{MENU}<h1>Welcome</h1><input type=password>",
    "401": lambda handler: {"status": 401},
    "403": lambda handler: {"status": 403},
}


class Club:
    """A members' site whose sessions each last for so many pages."""

    def __init__(self, serve, pages, lasts=10**6, turn_away=TURN_AWAY["redirect"]):
        self.lasts = lasts
        self.sessions = {"7": lasts}
        self.logins = []
        self._turn_away = turn_away
        routes = {path: self._for_members(body) for path, body in pages.items()}
        routes |= {"/robots.txt": "", "/session": self._log_in}
        self.site = serve(routes, self._form)
        self.url = self.site.url

    def _for_members(self, body):
        def answer(handler):
            session = handler.headers.get("Cookie", "").rpartition("sid=")[2].partition(";")[0]
            with self.site.lock:
                self.sessions[session] = left = self.sessions.get(session, 0) - 1
            return body if left >= 0 else self._turn_away(handler)

        return answer

    def _form(self, handler):
        return {"body": FORM.format(csrf="c5rf"), "headers": {"Set-Cookie": "csrf=c5rf"}}

    def _log_in(self, handler):
        self.logins.append(handler.form)
        is_right = handler.form == {"csrf": "c5rf", "user": "me", "word": "sésame", "go": "yes"}
        if not (is_right and "csrf=c5rf" in handler.headers["Cookie"]):
            return self._form(handler)
        session = secrets.token_hex(8)
        self.sessions[session] = self.lasts
        return redirect("/nowhere", **{"Set-Cookie": f"sid={session}"})


def cookies(cli, session):
    cli.write("cookies.txt", f"127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{session}\n")
    return "--cookies", "cookies.txt"


def answers(cli):
    return cli.sql("SELECT state, status, count(*) FROM urls GROUP BY 1, 2 ORDER BY 1")


@pytest.mark.parametrize("name", TURN_AWAY)
def test_a_lost_session_stops_the_crawl_and_new_cookies_finish_it(cli, serve, name):
    club = Club(serve, tree(300), lasts=60, turn_away=TURN_AWAY[name])
    run = cli("run", club.url, *cookies(cli, "7"), "--max-outage", 0, status=1)
    assert "shut out by" in run.stderr and "Finished" not in run.stderr
    assert {row[:2] for row in answers(cli)} == {("done", 200), ("pending", None)}
    assert len(club.site.seen) < 220
    assert "shut out" in cli("check", status=1).stderr

    club.sessions["8"] = 10**6
    cli("resume", *cookies(cli, "8"))
    assert answers(cli) == [("done", 200, 300)]


def test_a_session_that_is_lost_on_the_last_page(cli, serve):
    club = Club(serve, fan(3), lasts=3)
    assert "1 URL still pending" in cli("run", club.url, *cookies(cli, "7"), status=1).stderr


def test_public_pages_do_not_hide_a_lost_session(cli, serve):
    members = {f"/members/{number}": f"Secret {number}" for number in range(60)}
    public = {f"/blog/{number}": f"Post {number}" for number in range(60)}
    club = Club(serve, members, lasts=30)
    mixed = [path for pair in zip(members, public, strict=True) for path in pair]
    club.site.routes |= public | {"/": links(*mixed)}
    cli("run", club.url, *cookies(cli, "7"), status=1)
    assert {row[:2] for row in answers(cli)} == {("done", 200), ("pending", None)}


def test_a_ban_is_an_outage(cli, serve, database):
    pages, banned = tree(400), [True]

    def answer(handler):
        return {"status": 403} if banned and len(site.seen) > 50 else pages.get(handler.target, "")

    site = serve({}, answer)
    message = cli("run", site.url, "--db", database, "--max-outage", 2, status=1).stderr
    assert "pages that worked now give status 403" in message and len(site.seen) < 110
    banned.clear()
    cli("resume", "--db", database)
    assert answers(cli) == [("done", 200, 400)]


def test_a_short_ban_is_ridden_out(cli, serve):
    pages = tree(100)

    def answer(handler):
        is_banned = len(site.seen) > 30 and time.monotonic() < site.seen[30].at + 0.8
        return {"status": 403} if is_banned else pages.get(handler.target, "")

    site = serve({}, answer)
    cli("run", site.url)
    assert answers(cli) == [("done", 200, 100)]


def test_a_ban_that_ends_before_a_witness_is_asked(cli, serve):
    def answer(handler):
        is_banned = sum(request.target == "/" for request in site.seen) < 2
        return {"status": 403} if is_banned else "Open"

    site = serve({"/": links("/a", "/b", "/c"), "/robots.txt": ""}, answer)
    cli("run", site.url, "--workers", 1)
    assert answers(cli) == [("done", 200, 4)]


def test_force_takes_the_refusals_as_they_are(cli, serve):
    club = Club(serve, fan(5), lasts=3, turn_away=TURN_AWAY["401"])
    cli("run", club.url, *cookies(cli, "7"), status=1)
    cli("resume", "--force")
    assert sorted(answers(cli)) == [("done", 200, 3), ("done", 401, 3)]


@pytest.mark.parametrize("flags", [[], ["--bearer-token", "t"]], ids=["anonymous", "logged in"])
def test_a_forbidden_section_is_no_ban(cli, serve, flags):
    site = serve(fan(200, status=403))
    cli("run", site.url, *flags)
    assert sorted(answers(cli)) == [("done", 200, 1), ("done", 403, 200)]
    assert site.hits["/"] < 20 and site.hits["/7"] == 1


def test_a_refusal_is_stored_on_a_site_with_a_long_delay(cli, serve):
    site = serve(fan(1, status=403))
    cli("run", site.url, "--delay", 1.1, "--no-robots")
    assert [seen.target for seen in site.seen] == ["/", "/0", "/", "/0"] and min(site.gaps) >= 1.1


def test_a_session_that_the_site_renews_by_redirects_is_not_lost(cli, serve):
    club = Club(serve, tree(80), 30, lambda handler: redirect(f"/renew?next={handler.target}"))

    def renew(handler):
        session = secrets.token_hex(8)
        club.sessions[session] = 10**6
        return redirect(handler.target.partition("=")[2], **{"Set-Cookie": f"sid={session}"})

    club.site.otherwise = renew
    cli("run", club.url, *cookies(cli, "7"))
    assert ("done", 200, 80) in answers(cli)


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("name", ["redirect", "unnamed gate", "form in the site's frame", "401"])
def test_credentials_that_never_worked_fail_at_once(cli, serve, command, name):
    club = Club(serve, tree(20), turn_away=TURN_AWAY[name])
    message = cli(command, club.url, *cookies(cli, "stale"), status=1).stderr
    assert ("status 401" if name == "401" else "credentials do not work") in message
    assert len(club.site.seen) <= 3
    if command == "run":
        cli("resume", *cookies(cli, "7"))
        assert [row for row in answers(cli) if row[0] != "skipped"] == [("done", 200, 20)]


def test_check_does_not_pass_on_a_login_page_alone(cli, serve):
    club = Club(serve, tree(20))
    assert "shows only a login page" in cli("run", club.url).stderr.splitlines()[0]
    found = json.loads(cli("check", club.url, "-f", "json", status=1).stdout)
    assert "login page" in found["coverage"]["shut_out"]
    assert 'failures="1"' in cli("check", "-f", "junit", status=1).stdout
    cli("check", club.url + "login")


def test_a_page_with_a_login_box_is_a_page(cli, serve):
    box = "<form><input type=password></form>"
    site = serve({path: box + body for path, body in tree(30).items()})
    cli("check", site.url, "--auth", "staging:pw")
    assert len(site.fetched) == 30


def log_in(cli, club, password="sésame"):
    cli.env["CLUB_PASSWORD"] = password
    fields = "    user: me\n    word: ${CLUB_PASSWORD}\n"
    cli.write("club.yaml", f"login:\n  url: {club.url}login\n  fields:\n{fields}")
    club.site.routes["/nowhere"] = {"status": 404}
    return "--config", "club.yaml"


def test_the_form_is_submitted_once_for_all_workers(cli, serve, database):
    club = Club(serve, tree(60))
    flags = ["--db", database, "--workers", 3, "--log-level", "debug"]
    run = cli("run", club.url, *log_in(cli, club), *flags)
    assert answers(cli) == [("done", 200, 60)] and len(club.logins) == 1
    assert "sésame" not in run.stderr + str(cli.sql("SELECT settings FROM crawl"))
    cli("refresh", "--db", database)
    cli("run", club.url, *log_in(cli, club), *flags, "--fresh")
    assert answers(cli) == [("done", 200, 60)] and len(club.logins) == 3


@pytest.mark.parametrize("name", ["redirect", "403"])
def test_the_form_is_submitted_again_when_the_session_is_lost(cli, serve, name):
    club = Club(serve, tree(150), lasts=60, turn_away=TURN_AWAY[name])
    assert "logging in again" in cli("run", club.url, *log_in(cli, club)).stderr
    assert answers(cli) == [("done", 200, 150)] and len(club.logins) == 3


def test_a_login_that_no_longer_helps_is_not_repeated(cli, serve):
    club = Club(serve, tree(100), lasts=30)
    club.site.routes["/p5"] = lambda _: setattr(club, "lasts", 0) or ""
    assert "shut out" in cli("run", club.url, *log_in(cli, club), status=1).stderr
    assert len(club.logins) == 2


def test_a_wrong_password_is_sent_once_and_leaves_nothing(cli, serve):
    club = Club(serve, tree(5))
    message = cli("run", club.url, *log_in(cli, club, "hunter2"), status=1).stderr
    assert "shows the form again" in message and "hunter2" not in message
    assert len(club.logins) == 1 and not (cli.folder / "crawl.db").exists()


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("<form method=post><input name=login><input name=word></form>", "no field user, only"),
        ("<form><input name=user><input name=word></form>", "not sent by POST"),
        (FORM.replace("/session", "{other}/session"), "another site"),
        ("", "has no form"),
    ],
)
def test_a_form_that_cannot_be_used(cli, serve, form, message):
    site, other = serve({"/login": form}), serve()
    site.other = other.origin
    fields = ["--login-field", "user=me", "--login-field", "word=hunter2"]
    assert message in cli("run", site.url, "--login", site.url + "login", *fields, status=1).stderr
    assert [seen.target for seen in site.seen + other.seen] == ["/login"]


def test_a_password_that_was_written_out_is_not_stored(cli, serve):
    club = Club(serve, tree(5))
    club.site.routes["/nowhere"] = ""
    password = ["--login-field", "word=sésame"]
    flags = ["--login", club.url + "login", "--login-field", "user=me", *password]
    cli("run", club.url, *flags, "--max-pages", 2)
    assert "same" not in str(cli.sql("SELECT settings FROM crawl"))
    assert "needs the login field word" in cli("resume", "--max-pages", 9, status=2).stderr
    cli("resume", "--max-pages", 9, *password)
    assert answers(cli) == [("done", 200, 5)]


def test_a_429_uses_no_attempt_and_the_crawl_settles_near_the_allowed_rate(cli, serve):
    pages, rate, lock = tree(250), 40, threading.Lock()
    bucket = {"tokens": 10, "at": time.monotonic()}

    def answer(handler):
        with lock:
            now = time.monotonic()
            tokens = min(10, bucket["tokens"] + (now - bucket["at"]) * rate)
            bucket.update(tokens=tokens - 1 if tokens >= 1 else tokens, at=now)
        return pages[handler.target] if tokens >= 1 else {"status": 429}

    site = serve({"/robots.txt": ""}, answer)
    cli("run", site.url, "--attempts", 1)
    assert answers(cli) == [("done", 200, 250)]
    assert sum(seen.status == 429 for seen in site.seen) < 50


def test_a_host_that_only_answers_429_is_waited_for_within_a_limit(cli, serve):
    site = serve(fan(20, status=429))
    message = cli("run", site.url, "--max-rate-wait", 2, status=1).stderr
    assert "only 429" in message and "20 URLs still pending" in message
    assert len(site.seen) < 25


def test_a_page_that_always_answers_429_fails_alone(cli, serve):
    cli("run", serve(fan(20) | {"/3": {"status": 429}}).url, "--backoff", 0.01)
    assert answers(cli) == [("done", 200, 20), ("failed", 429, 1)]


@pytest.mark.parametrize(("allowed", "window"), [(50, 20), (10, 1), (1000, 60)])
def test_the_pace_comes_close_to_what_a_window_allows(allowed, window):
    limit, now, used, refused = RateLimit(), 0.0, {}, 0
    for _ in range(20 * allowed):
        while used.get(now // window, 0) >= allowed:
            refused += 1
            now += max(0.5, limit.on_refusal(now))
        used[now // window] = used.get(now // window, 0) + 1
        limit.on_answers(1, now, paused_until=now)
        now += max(0.005, limit.pace)
    assert now < 1.35 * 20 * window and refused < 0.2 * 20 * allowed
