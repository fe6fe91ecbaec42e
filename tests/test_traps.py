"""Endless URL spaces end by themselves, and real catalogues do not."""

import calendar
import gzip
import itertools
import resource
import secrets
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.server import links, redirect, typed


def parameter(handler, name, default=0):
    return int(parse_qs(urlsplit(handler.target).query).get(name, [default])[0])


def month_calendar(handler):
    year, month = parameter(handler, "year", 2020), parameter(handler, "month", 1)
    around = [divmod(year * 12 + month - 1 + step, 12) for step in (-12, -1, 1, 12)]
    hrefs = [f"/cal?year={y}&month={m + 1}" for y, m in around]
    return f"<pre>{calendar.month(year, month)}</pre>" + links(*hrefs)


def path_calendar(handler):
    year = int(handler.target.split("/")[2]) if handler.target != "/" else 2020
    return f"<h1>No events in {year}</h1>" + links(
        f"/events/{year + 1}/01/", f"/events/{year - 1}/01/"
    )


def facets(handler):
    joint = "&" if "?" in handler.target else "?"
    return f"<h1>Shop</h1>Filters: {handler.target}" + links(
        *(f"{handler.target}{joint}f={n}" for n in "abcd")
    )


def sessions(spell):
    def answer(handler):
        name = next((page for page in ("about", "news") if page in handler.target), "home")
        stamp = time.strftime("%H:%M:%S")
        token = secrets.token_hex(12)
        return f"<h1>{name}</h1>{stamp}" + links(
            *(spell(p, token) for p in ("home", "about", "news"))
        )

    return answer


counter = itertools.count()
TRAPS = {
    "calendar": month_calendar,
    "calendar in the path": path_calendar,
    "repeating segments": lambda handler: "<h1>Same</h1>" + links("a/", "b/", "c/", "d/", "e/"),
    "repeating pairs": lambda handler: "<h1>Same</h1>" + links("a/b/", "c/d/", "e/f/"),
    "one repeating segment": lambda handler: f"<h1>{next(counter)}</h1>" + links("more/"),
    "multiplying parameters": facets,
    "session parameter": sessions(lambda page, token: f"/{page}?PHPSESSID={token}"),
    "short session parameter": sessions(lambda page, token: f"/{page}?s={token[:6]}"),
    "session in the path": sessions(lambda page, token: f"/{token}/{page}"),
    "redirects": lambda handler: (
        redirect(f"/r{next(counter)}") if handler.target != "/" else links("/r")
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_ends_by_itself(cli, serve, name):
    site = serve({"/robots.txt": ""}, TRAPS[name])
    run = cli("run", site.url, "--max-pages", 1500)
    reason = "max_redirects" if name == "redirects" else "trap"
    assert {r for (r,) in cli.sql("SELECT reason FROM urls WHERE state = 'skipped'")} == {reason}
    assert f"{reason}: " in run.stderr


def test_a_counter_without_content_ends_past_trap_depth(cli, serve):
    def answer(handler):
        return f"No results on page {parameter(handler, 'p')}" + links(
            f"?p={parameter(handler, 'p') + 1}"
        )

    site = serve({"/robots.txt": ""}, answer)
    cli("run", site.url, "--trap-depth", 30, "--max-similar", 10)
    assert len(site.fetched) == 42
    cli("resume", "--max-similar", 15)
    assert len(site.fetched) == 48


def catalogue(handler):
    if handler.target.startswith("/item"):
        id = parameter(handler, "id")
        return f"<h1>Product {id}</h1>" + links(f"/reviews?id={id}", f"/print?id={id}")
    if handler.target.startswith(("/reviews", "/print")):
        return "Nothing yet"
    page = parameter(handler, "page")
    return links(f"/item?id={page}", *[f"/?lang=en&page={page + 1}"] * (page < 299))


def archive(handler):
    if "post" in handler.target:
        return "A post"
    month = int(handler.target.split("/")[1] or 2000) * 12 + int(handler.target[6:8] or 1) - 1
    following = f"/{(month + 1) // 12}/{(month + 1) % 12 + 1:02}/"
    return "Archive" + links(f"/post{month}", *[following] * (month < 2020 * 12 - 1))


def gallery(handler):
    number = int(handler.target[-16:], 16) if handler.target != "/" else 0
    return f'<img src="/{number:016x}.jpg">' + links(*[f"/photo/{number + 1:016x}"] * (number < 30))


def versions(handler):
    if handler.target == "/":
        return links(*(f"/{version}/api/" for version in range(20)))
    following = {3: ["api/"], 4: ["page.html"]}.get(handler.target.count("/"), [])
    return "The same in every version" + links(*following)


@pytest.mark.parametrize(
    ("answer", "pages"), [(catalogue, 1200), (archive, 480), (gallery, 31), (versions, 61)]
)
def test_real_content_is_crawled_whole(cli, serve, answer, pages):
    site = serve({"/robots.txt": ""}, answer)
    cli("run", site.url)
    assert len(site.fetched) == pages


def drip(head):
    def answer(handler):
        handler.wfile.write(head)
        for _ in range(600):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    return answer


def test_limits_hold_under_a_memory_cap_and_can_be_raised(cli, serve):
    bomb = gzip.compress(b"word " * (2 << 20)) * 200
    routes = {
        "/bomb": {"body": bomb, "headers": {"Content-Encoding": "gzip"}},
        "/links": links(*(f"#{n}" for n in range(3000))),
        "/unbalanced": "<div>" * 300_000 + "</p></b>" * 300_000,
        "/attribute": f'<img alt="{"x" * (11 << 20)}">' + links("/after"),
        "/drip-body": drip(b"HTTP/1.0 200 X\r\nContent-Type: text/html\r\n\r\n<a href=/never>"),
        "/drip-headers": drip(b"HTTP/1.0 200 X\r\nX: "),
    }
    site = serve(routes | {"/": links(*routes, "/" + "long" * 2000), "/after": ""})

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))

    limits = ["--max-links", 2000, "--max-parse-time", 1, "--deadline", 2, "--attempts", 1]
    cli("run", site.url, *limits, preexec_fn=cap_memory)
    assert cli.column("coalesce(reason, substr(error, 1, 8), state)") == {
        "/": "done",
        "/bomb": "max_size",
        "/links": "max_links",
        "/unbalanced": "max_parse_time",
        "/attribute": "done",
        "/after": "done",
        "/drip-body": "deadline",
        "/drip-headers": "deadline",
        "/" + "long" * 2000: "trap",
    }
    assert cli.sql("SELECT count(*) FROM pages") == [(3,)]
    cli("resume", "--max-links", 3000, "--max-url-length", 9000)
    assert cli.column("status")["/links"] == 200
    assert cli.column("status")["/" + "long" * 2000] == 404
    assert site.hits["/bomb"] == 1


def test_a_sitemap_expands_no_entities(cli, serve):
    secret = cli.write("secret.txt", "leak")
    sitemap = f"""<!DOCTYPE urlset [<!ENTITY a "expanded"><!ENTITY b SYSTEM "file://{secret}">]>
    <urlset><url><loc>{{origin}}/&a;</loc></url><url><loc>{{origin}}/&b;</loc></url>
    <url><loc>{{origin}}/plain</loc></url></urlset>"""
    site = serve({"/map.xml": typed("text/xml", sitemap)})
    cli("run", site.url + "map.xml")
    assert site.fetched == {"/map.xml", "/plain"}
