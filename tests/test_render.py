"""Pages in a real Chromium."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from benchmarks.harness import kill
from tests.support.command import wait_until
from tests.support.server import links, redirect, typed

pytestmark = pytest.mark.usefixtures("chromium")
DRAW = (
    "const draw = (href) => document.body.insertAdjacentHTML('beforeend', `<a href=${href}>x</a>`);"
)


def page(script, markup=""):
    return f"<!DOCTYPE html><body>{markup}<script>{DRAW}{script}</script>"


def script(code):
    return typed("text/javascript", code)


def echo_if(condition, href):
    return lambda handler: typed("text/plain", href if condition(handler) else "/denied")


def linked(cli):
    """For each page's path, those of the pages that it links to."""
    found = {}
    for source, target in cli.sql("SELECT source, target FROM links WHERE kind <> 'asset'"):
        found.setdefault("/" + source.split("/", 3)[3], set()).add("/" + target.split("/", 3)[3])
    return found


LAZY_LIST = """
let count = 0;
const more = () => {
  list.innerHTML += `<p style="height: 3000px"><a href="/item${++count}">x</a>`;
  if (count > 2) list.firstChild.remove(), list.style.paddingTop = 3000 * (count - 2) + "px";
};
more();
new IntersectionObserver(([end]) => end.isIntersecting && count < 4 && more()).observe(end);"""
# Each page, and where a visitor can go from it.
PAGES = {
    "/style": (
        page("""const link = document.createElement("link");
        Object.assign(link, {rel: "stylesheet", href: "/a.css", onload: () => draw("/styled")});
        document.head.append(link)"""),
        {"/styled"},
    ),
    "/header": (
        page("fetch('/api', {headers: {'X-Key': 'k'}}).then((r) => r.text()).then(draw)"),
        {"/keyed"},
    ),
    "/post": (
        page("fetch('/query', {method: 'POST', body: 'q=é'}).then((r) => r.text()).then(draw)"),
        {"/posted"},
    ),
    "/popup": (
        page("open('/offer'); alert(1); confirm('?') || draw('/declined')"),
        {"/offer", "/declined"},
    ),
    "/shadow": (
        page(
            """const root = host.attachShadow({mode: "open"});
            setTimeout(() => { root.innerHTML = "<a href=/inside>x</a>" }, 100)""",
            "<p id=host></p><p><template shadowrootmode=open><a href=/declared>x</a></template>",
        ),
        {"/inside", "/declared"},
    ),
    "/moved": (page("history.replaceState(0, '', '/deep/er'); draw('near')"), {"/deep/near"}),
    "/module": ("<body><script type=module src=/latest/main.js></script>", {"/imported"}),
    "/late": (page("setTimeout(() => draw('/after'), 900)"), {"/after"}),
    "/picture": (page("") + "<img src=/a.png onload=\"draw('/seen')\">", {"/seen"}),
    "/leaves": (page("location.replace('/elsewhere')"), {"/elsewhere"}),
    "/gate": (
        page("document.cookie ? draw('/open') : (document.cookie = 'seen=1', location.reload())"),
        {"/open"},
    ),
    "/restless": (page("draw('/still'); location.reload()"), {"/still"}),
    "/lazy": (
        page(LAZY_LIST, "<div id=list></div><p id=end>.</p>"),
        {f"/item{n}" for n in (1, 2, 3, 4)},
    ),
    "/stores": (page("draw('/visit' + localStorage.length); localStorage.a = 1"), {"/visit0"}),
    "/stores?again": (
        page("draw('/visit' + localStorage.length); localStorage.a = 1"),
        {"/visit0"},
    ),
    "/worker": (page("new Worker('/worker.js').onmessage = (m) => draw(m.data)"), {"/keyed"}),
}
FILES = {
    "/a.css": typed("text/css", "a {}"),
    "/api": echo_if(lambda handler: handler.headers["X-Key"] == "k", "/keyed"),
    "/query": echo_if(lambda handler: handler.form == {"q": "é"}, "/posted"),
    "/latest/main.js": redirect("/v2/main.js"),
    "/v2/main.js": script(
        "import {href} from './part.js'; document.body.innerHTML = `<a href=${href}>`"
    ),
    "/v2/part.js": script("export const href = '/imported'"),
    "/worker.js": script(
        "fetch('/api', {headers: {'X-Key': 'k'}}).then((r) => r.text()).then(postMessage)"
    ),
}


def test_it_sees_what_a_visitor_sees(cli, serve):
    pages = {path: markup for path, (markup, _) in PAGES.items()}
    site = serve(FILES | pages | {"/": links(*pages)})
    cli("run", site.url, "--render", "--connections", 3)
    assert linked(cli) == {"/": set(pages)} | {path: ends for path, (_, ends) in PAGES.items()}
    assert cli.sql("SELECT * FROM render_losses") == [] and "/a.png" not in site.fetched


SHOWS_COOKIES = page("""
document.title = document.cookie.split("; ").sort();
document.cookie = "left=behind; path=/";""")


def test_scripts_read_the_crawls_cookies_in_every_tab(cli, serve):
    cookies = ["csrf=é", "session=1; httpONLY", "narrow=2; Path=/p0", "old=3; Max-Age=0"]
    pages = {f"/p{n}": SHOWS_COOKIES for n in range(12)}
    start = {"body": links(*pages), "headers": {"Set-Cookie": "\r\nSet-Cookie: ".join(cookies)}}
    site = serve(pages | {"/": start})
    cli("run", site.url, "--render", "--workers", 2)
    expected = dict.fromkeys(pages, "csrf=é") | {"/p0": "csrf=é,narrow=2", "/": None}
    assert cli.column("title") == expected


def test_scripts_read_a_cookie_file_but_no_session(cli, serve):
    site = serve({"/": SHOWS_COOKIES})
    entries = [
        {"domain": "127.0.0.1", "name": "token", "value": "1", "httpOnly": False},
        {"domain": "127.0.0.1", "name": "session", "value": "2", "httpOnly": True},
        {"domain": "other.test", "name": "foreign", "value": "3", "httpOnly": False},
    ]
    cli("run", site.url, "--render", "--cookies", cli.write("cookies.json", json.dumps(entries)))
    assert cli.column("title") == {"/": "token=1"}


def test_routes_behind_a_hash_are_pages(cli, serve):
    views = {
        "": links("#/fleet", "#/"),
        "#/fleet": "<h2 id=a>" + links("/boat", "#/fleet?id=a", "#a"),
    }
    app = page(
        f"document.title = location.hash; main.innerHTML = {json.dumps(views)}[location.hash]",
        "<main id=main></main>",
    )
    site = serve({"/": app, "/boat": ""})
    cli("run", site.url, "--render", "--connections", 1)
    assert cli.column("title") == {"/": "", "/#/fleet": "#/fleet", "/boat": None}
    assert set(cli.column("path").values()) == site.fetched == {"/", "/boat"}
    assert "nothing is broken" in cli("check").stdout
    assert "Title: #/fleet" in cli("why", "/#/fleet").stdout
    assert "#" not in cli("report", "--format", "sitemap").stdout


def test_the_rules_hold_and_what_was_refused_is_told(cli, serve, database):
    other = serve()
    code = """
    const urls = ["{other}/beacon?key=s3cret", "/private/data", "/bounce", "/logout", "/gone"];
    for (const url of urls) {
      fetch(url).catch(() => {});
    }
    fetch("/note", {method: "DELETE"});
    fetch("/graph", {method: "POST", body: '{"query": "mutation { x }"}'});
    navigator.sendBeacon("/seen");
    new WebSocket("{other}/socket".replace("http", "ws"));
    fetch("/menu").then((r) => r.text()).then((menu) => { document.body.innerHTML = menu });"""
    routes = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/app.js": script(code),
        "/menu": links("/a", "/private/page"),
        "/bounce": redirect("{other}/landing"),
        "/gone": {"status": 404},
    }
    site = serve(routes, '<body><script src="/app.js"></script><iframe src="{other}/frame">')
    site.other = other.origin
    flags = ["--render", "--delay", 0.02, "--bearer-token", "t0ken", "--db", database]
    summary = cli("run", site.url, *flags).stderr
    assert site.fetched == {"/", "/a", "/app.js", "/menu", "/bounce", "/gone"}
    assert {seen.method for seen in site.seen} == {"GET"} and site.hits["/app.js"] == 1
    assert {seen.headers["Authorization"] for seen in site.seen} == {"Bearer t0ken"}
    assert min(site.gaps) >= 0.02 and other.sockets == set()
    losses = cli.sql(f"SELECT request, remedy FROM render_losses WHERE url = '{site.url}a'")
    assert {request.split("/", 3)[3]: remedy for request, remedy in losses} == {
        **dict.fromkeys(["beacon", "landing"], "--external-assets"),
        **dict.fromkeys(["logout", "note", "graph"], "--follow-unsafe"),
        **dict.fromkeys(["gone", "socket"]),
        "private/data": "--no-robots",
    }
    assert "2 pages rendered without" in summary and "--external-assets allows" in summary
    told = cli("why", "/a", "--db", database).stdout
    assert f"Rendered without {site.url}private/data: robots.txt does not allow it" in told


def test_requests_run_at_once_within_the_connection_limit(cli, serve):
    code = "Promise.all([1, 2, 3, 4, 5].map((n) => fetch('/data' + n))).then(() => draw('/end'))"
    site = serve(
        {"/": page(code), "/end": links("/a", "/b", "/c")}, {"body": page(code), "delay": 0.05}
    )
    cli("run", site.url, "--render", "--connections", 3)
    first_page = site.seen[: [seen.target for seen in site.seen].index("/end")]
    assert max(seen.in_flight for seen in first_page) == site.most_in_flight == 3


def test_a_hang_a_crash_or_a_failed_request_costs_one_attempt_at_one_page(cli, serve):
    fine = page("fetch('/slow').then(() => draw('/end'))")
    routes = {
        "/hangs": [page("while (true);"), fine],
        "/flaky": page("fetch('/once').then((r) => r.ok && draw('/end'))"),
        "/lacks": page("fetch('/never'); draw('/end')"),
        "/endless": page(
            "onscroll = () => draw('/end style=display:block;height:999px'); onscroll(); onscroll()"
        ),
        "/fine": fine,
    }
    answers = {"/slow": {"delay": 1}, "/once": [{"status": 503}, ""], "/never": {"status": 500}}
    site = serve(routes | answers | {"/": links(*routes), "/end": ""})
    flags = ["--timeout", 5, "--attempts", 2, "--backoff", 0, "--max-scrolls", 2]
    summary = cli("run", site.url, "--render", *flags).stderr
    attempts = cli.column("attempts")
    assert [attempts[path] for path in routes] == [2, 2, 2, 1, 1]
    assert all(linked(cli)[path] == {"/end"} for path in routes)
    assert "/never (http: status 500)" in summary and "a higher --max-scrolls" in summary


@pytest.fixture
def profiles(cli):
    """Chromium keeps a socket there, so the path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        cli.env["TMPDIR"] = folder
        yield Path(folder)


def browsers(profiles, kind=""):
    pattern = f"chrom.*{kind}.*user-data-dir={profiles}"
    return subprocess.run(["pgrep", "-f", pattern], capture_output=True).stdout.split()


def test_a_crashed_tab_is_replaced_and_no_chromium_outlives_a_kill(cli, serve, profiles):
    routes = {"/": page("fetch('/first').then(() => draw('/next'))"), "/first": {"delay": 1}}
    site = serve(routes | {"/next": page("fetch('/second').then(() => { while (true); })")})
    crawl = cli.start("run", site.url, "--render", "--backoff", 0)
    wait_until(lambda: site.hits["/first"])
    for renderer in browsers(profiles, "type=renderer"):
        kill(int(renderer), signal.SIGKILL)
    wait_until(lambda: site.hits["/second"])
    assert browsers(profiles) and cli.column("attempts")["/"] == 2
    os.killpg(crawl.pid, signal.SIGKILL)
    wait_until(lambda: not browsers(profiles) and not list(profiles.glob("crawler-*")))


def test_without_render_the_summary_gives_the_command(cli, serve):
    site = serve(
        {
            "/": "<div id=app></div><script src=/app.js></script>",
            "/app.js": script(f"{DRAW} draw('/next')"),
        }
    )
    summary = cli("run", site.url).stderr
    assert "only part of the site (the page is drawn by scripts)" in summary
    assert "`crawler refresh --render`" in summary and "--sitemaps" not in summary
    assert "drawn by" not in cli("refresh", "--render").stderr
    assert "/next" in site.fetched


def test_auto_render_renders_only_the_kinds_that_gain(cli, serve):
    static = {f"/s{n}": page("console.log(1)", f"Text {n}") for n in range(25)}
    drawn = {f"/d{n}": page(f"draw(String('/from{n}'))") for n in range(6)}
    # The first of these gains nothing, so only a later sample shows that they can.
    mixed = {f"/m{n}": page(f"Number({n}) && draw('/late{n}')") for n in range(21)}
    pages = static | drawn | mixed
    site = serve(pages | {"/": links(*pages)}, "End")
    cli("run", site.url, "--auto-render", "--connections", 1)
    assert site.fetched - {"/", *pages} == {f"/from{n}" for n in range(6)} | {
        f"/late{n}" for n in range(1, 21)
    }
    rendering = "SELECT rendering, count(*) FROM pages JOIN urls USING (id) WHERE path LIKE '/s%'"
    assert dict(cli.sql(rendering + " GROUP BY 1")) == {None: 23, "nothing": 2}
