"""Endless URL spaces end by themselves, and real catalogues do not."""

import calendar
import hashlib
import itertools
import json
import random
import re
import secrets
import shlex
import signal
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from benchmarks.harness import kill
from tests.support.command import wait_until
from tests.support.server import links, redirect, typed

NO_RULES = {"/robots.txt": ""}


def parameters(handler):
    return dict(parse_qsl(urlsplit(handler.target).query))


def parameter(handler, name, default=0):
    return int(parameters(handler).get(name, default))


def prose(seed):
    """Words that no other seed gives."""
    letters = random.Random(str(seed)).choices("abcdefghijklmnop", k=40)
    return " ".join(re.findall(".....", "".join(letters)))


def token(seed):
    return hashlib.sha256(str(seed).encode()).hexdigest()[:24]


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


def calendar_with_login(handler):
    if handler.target.startswith("/login"):
        return "ログイン"
    year, month = map(int, re.findall(r"\d+", handler.target) or (2026, 1))
    around = [divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1)]
    hrefs = [f"/events/{y}-{m + 1:02}/" for y, m in around]
    login = "/login?" + urlencode({"next": handler.target})
    return f"<h1>{year}年{month}月</h1>予定はありません" + links(*hrefs, login)


def empty_list(handler):
    page = parameter(handler, "page", 1)
    order = parameters(handler).get("sort", "name")
    pages = [f"/list?sort={order}&page={n}" for n in range(max(1, page - 5), page + 6)]
    orders = [f"/list?sort={each}&page={page}" for each in ("name", "price", "date")]
    return f"No results on page {page}" + links(*pages, *orders)


def feeds_of_each_day(handler):
    day = parameter(handler, "day")
    if handler.target.startswith("/feed"):
        return typed("text/calendar", f"BEGIN:VCALENDAR\nURL:{handler.target}\n{time.time()}")
    return "Nothing planned" + links(f"/?day={day + 1}", f"/feed?day={day}")


def exports_in_any_order(handler):
    order = parameter(handler, "order")
    if handler.target.startswith("/export"):
        rows = random.Random(order).sample([prose(n) for n in range(20)], 20)
        return typed("text/csv", "\n".join(rows))
    return links(f"/?order={order + 1}", f"/export?order={order}")


counter = itertools.count()
TRAPS = {
    "calendar": month_calendar,
    "calendar in the path": path_calendar,
    "calendar with a login link": calendar_with_login,
    "calendar with feeds": feeds_of_each_day,
    "counter with plain leaves": lambda handler: (
        links(f"/?n={next(counter)}", f"/day{next(counter)}") if "day" not in handler.target else ""
    ),
    "empty list": empty_list,
    "exports in any order": exports_in_any_order,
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
    site = serve(NO_RULES, TRAPS[name])
    run = cli("run", site.url, "--max-pages", 1500)
    reason = "max_redirects" if name == "redirects" else "trap"
    assert {r for (r,) in cli.sql("SELECT reason FROM urls WHERE state = 'skipped'")} == {reason}
    assert f"{reason}: " in run.stderr


FILTERS = {
    name: [name + letter for letter in "abcd"] for name in ("colour", "size", "brand", "cut")
}
PRODUCTS = 80


def shop(handler):
    """Every filter, order and page of its list is a link."""
    if handler.target.startswith("/item"):
        return prose(handler.target)
    chosen = parameters(handler)
    page = int(chosen.pop("page", 1))

    def link(name, value):
        return f'<a href="/?{urlencode(sorted((chosen | {name: value}).items()))}">{value}</a>'

    def has(product, name):
        return chosen.get(name) in (None, FILTERS[name][int(token((name, product)), 16) % 4])

    found = [n for n in range(PRODUCTS) if all(has(n, name) for name in FILTERS)]
    found.sort(key=lambda n: token((chosen.get("sort"), n)))
    shown = [f'<a href="/item/{n}">{prose(n)[:11]}</a>' for n in found[8 * page - 8 : 8 * page]]
    offered = FILTERS | {"sort": ["new", "price"], "page": [page + 1] * (len(found) > 8 * page)}
    choices = [link(name, value) for name, values in offered.items() for value in values]
    return f"<h1>{len(found)} products</h1>" + " ".join(shown + choices)


def products_of(site):
    return {target for target in site.fetched if target.startswith("/item")}


def test_a_shop_ends_with_every_product_across_kills(cli, serve, database):
    site = serve(NO_RULES, shop)
    for command, requests in [(("run", site.url), 30), (("resume",), 250)]:
        process = cli.start(*command, "--db", database)
        wait_until(lambda requests=requests: len(site.seen) > requests)
        kill(-process.pid, signal.SIGKILL)
        cli.finish(process, -signal.SIGKILL)
    assert "--follow-traps 'shape:/?" in cli("resume", "--db", database).stderr
    assert len(products_of(site)) == PRODUCTS and len(site.fetched) < 1200


def test_a_refresh_asks_for_what_was_fetched_and_goes_no_further_into_a_trap(cli, serve):
    site = serve(NO_RULES, empty_list)
    cli("run", site.url, "--trap-credit", 40)
    fetched = site.fetched
    cli("refresh")
    assert site.fetched == fetched and {site.hits[target] for target in fetched} == {2}


def flag_in(summary, name):
    return shlex.split(re.search(f"{name} '.*'", summary)[0])


def test_the_summary_has_the_flag_that_crawls_what_was_cut(cli, serve):
    def answer(handler):
        page = parameter(handler, "p")
        return "Nothing" + links(*[f"/a b/list?x[]=1&p={page + 1}"] * (page < 60))

    site = serve(NO_RULES, answer)
    summary = cli("run", site.url, "--trap-credit", 10).stderr
    assert "only part of the site" in summary and len(site.fetched) < 30
    flag = flag_in(summary, "--follow-traps")
    (cut,) = [path for path, reason in cli.column("reason").items() if reason]
    assert flag_in(cli("why", cut).stdout, "--follow-traps") == flag
    (pattern,) = json.loads(cli("status", "--json").stdout)["traps"]
    assert (pattern["pattern"], pattern["cut"]) == (flag[1], 1)
    assert pattern["fetched"] == len(site.fetched) - 1
    assert "only part" not in cli("resume", *flag).stderr
    assert len(site.fetched) == 61


def test_a_trap_that_makes_up_text_is_named_as_growing(cli, serve):
    def answer(handler):
        n = parameter(handler, "n")
        return prose(n) + links(f"/babble?n={2 * n + 1}", f"/babble?n={2 * n + 2}", "/about")

    site = serve(NO_RULES | {"/about": "Us"}, answer)
    summary = cli("run", site.url, "--max-pages", 200).stderr
    assert "growing" in summary
    cli("resume", "--max-pages", "none", *flag_in(summary, "--exclude"))
    assert len(site.fetched) == 200 and "growing" not in cli("status").stdout


def test_more_credit_goes_on(cli, serve):
    site = serve(NO_RULES, lambda handler: links(f"?p={parameter(handler, 'p') + 1}"))
    cli("run", site.url, "--trap-credit", 10)
    before = len(site.fetched)
    cli("resume", "--trap-credit", 15)
    assert len(site.fetched) == before + 5


def test_a_counter_in_the_path_ends_past_trap_depth(cli, serve):
    def answer(handler):
        page = int(handler.target[2:] or 0)
        return f"No results on page {page}" + links(f"/p{page + 1}")

    site = serve(NO_RULES, answer)
    cli("run", site.url, "--trap-depth", 30, "--trap-credit", 10)
    assert 40 <= len(site.fetched) <= 50


def test_a_setting_that_is_gone_names_its_successor(cli):
    cli.write("config.yaml", "start_urls: [./site]\nmax_similar: 10")
    assert "trap_credit" in cli("run", "--config", "config.yaml", status=2).stderr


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


def dated_versions(handler):
    if handler.target == "/":
        return links(*(f"/{year}.1/" for year in range(2020, 2025)))
    is_index = handler.target.endswith("/")
    return "The same in every version" + links(*(f"{n}.html" for n in "abcdefghij" * is_index))


def days(handler):
    parts = handler.target.split("/")[1:-1]
    below = [range(2020, 2025), range(1, 13), (3, 17), ()][len(parts)]
    return (prose(parts) if len(parts) == 3 else "Archive") + links(*(f"{n:02}/" for n in below))


def cursor_list(handler):
    if handler.target.startswith("/item"):
        return prose(handler.target)
    page = {token(n): n for n in range(30)}.get(parameters(handler).get("after"), 0)
    items = [f"/item/{token((page, n))}" for n in range(5)]
    return links(*items, *[f"/list?after={token(page + 1)}"] * (page < 29))


def builds(handler):
    if handler.target.endswith(".txt"):
        return typed("text/plain", prose(handler.target))
    if handler.target == "/":
        return links(*(f"{token(n)}/" for n in range(30)))
    return f"<h1>Index of {handler.target}</h1>" + links("../", "log.txt", "report.txt")


def readings(handler):
    """Pages that differ only in their figures."""
    station = parameter(handler, "station")
    pick = random.Random(station)
    rows = "".join(f"<p>{name} {pick.randrange(10**6)}" for name in prose(0).split())
    return rows + links(*[f"/?station={station + 1}"] * (station < 99))


def staging_site(handler):
    page = parameter(handler, "page")
    marked = '<meta name="robots" content="noindex, nofollow">' + prose(page)
    return marked + links(*[f"/?page={page + 1}"] * (page < 99))


@pytest.mark.parametrize(("answer", "pages"), [(catalogue, 1200), (archive, 480)])
def test_real_content_is_crawled_whole(cli, serve, answer, pages):
    site = serve(NO_RULES, answer)
    cli("run", site.url)
    assert len(site.fetched) == pages


WHOLE = {
    gallery: 31,
    versions: 61,
    dated_versions: 56,
    days: 186,
    cursor_list: 180,
    builds: 91,
    readings: 100,
    staging_site: 100,
}


@pytest.mark.parametrize("answer", WHOLE)
def test_real_content_is_crawled_whole_even_on_little_credit(cli, serve, answer):
    site = serve(NO_RULES, answer)
    cli("run", site.url, "--trap-credit", 20)
    assert len(site.fetched) == WHOLE[answer]
