"""The interface in Chromium, as a report and on the server."""

import json

import pytest

import crawler
from tests.support.command import wait_until
from tests.support.server import fan, links, redirect, typed
from tests.support.web import Server

expect = pytest.importorskip("playwright.sync_api").expect


def titled(title, body=""):
    return f"<title>{title} | Harbour</title>{body}"


LISTS = {
    f"/a{n}": titled(f"Tide list {n}", links("/gone") + "<img src=/ok.png>") for n in range(150)
}
ROUTES = LISTS | {
    "/": titled("Home", links(*LISTS, "/z/caf%C3%A9", "/z/list", "/moved", "/loop", "/a1#none")),
    "/z/caf%C3%A9": titled("&lt;img src=x> Menu", "Espresso and cake"),
    "/z/list": titled("List"),
    "/moved": redirect("/lost"),
    "/loop": redirect("/loop"),
    "/ok.png": typed("image/png", b"x"),
}


@pytest.fixture
def site(cli, serve):
    site = serve(ROUTES)
    crawler.crawl(site.url, database=cli.folder / "crawl.db", assets=True)
    site.routes = ROUTES | {"/z/list": titled("List", "New")}
    crawler.refresh(cli.folder / "crawl.db")
    return site


def go_to(tab, name):
    tab.get_by_role("link", name=name, exact=True).click()


@pytest.mark.parametrize("source", ["report", "server"])
def test_a_site_owner_works_from_it(cli, site, tab, source):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    if source == "report":
        cli("report", "--format", "html", "--output", "report.html")
        tab.goto((cli.folder / "report.html").as_uri())
    else:
        tab.goto(Server(cli, "--db", "crawl.db").url)
    details = tab.get_by_label("Details")
    expect(tab.locator(".card").nth(1)).to_have_text("3Broken links")

    go_to(tab, "Tree")
    expect(tab.locator("#tree .count").first).to_have_text("156 · 3 broken")
    tab.get_by_label("By folder").check()
    tab.get_by_role("button", name="z/").click()
    expect(tab.locator("#tree .url:visible").first).to_have_text("<img src=x> Menu/z/café")

    go_to(tab, "Pages")
    field = tab.get_by_role("searchbox")
    first = tab.locator("tbody .url").first
    best = {"CAFE": "/z/café", site.url + "z/caf%C3%A9#x": "/z/café", "List": "/z/list"}
    for words, path in best.items():
        field.fill("no such page")
        expect(first).to_have_count(0)
        field.fill(words)
        expect(first.locator("small")).to_have_text(path)
    for words, heading in [("broken gone", "Links in (150)"), ("ok.png", "Links in (150)")]:
        field.fill(words)
        field.press("Enter")
        expect(first).to_be_focused()
        tab.keyboard.press("Enter")
        expect(details).to_be_focused()
        expect(details).to_contain_text(heading)
        tab.keyboard.press("Escape")
    field.fill("")
    tab.get_by_role("button", name="Links in").click()
    expect(first).to_contain_text("/gone")

    tab.set_viewport_size({"width": 390, "height": 700})
    go_to(tab, "Findings")
    tab.get_by_role("button", name="Broken fragment").click()
    expect(tab.get_by_text("/a1#none [no such anchor]")).to_be_visible()
    tab.get_by_role("button", name="Broken link").click()
    tab.get_by_label("Pages with /gone").click()
    tab.get_by_role("button", name="Show more").click()
    last = tab.locator(".below .url:visible", has_text="/a99")
    last.click()
    expect(details.get_by_role("heading", name="Tide list 99")).to_be_in_viewport()
    expect(details).to_contain_text("Broken link /gone")
    tab.go_back()
    expect(details).to_be_hidden()
    expect(last).to_be_in_viewport()

    go_to(tab, "Changes")
    expect(tab.locator(".finding:visible")).to_have_text("Changed /z/list+ New")
    assert tab.locator("img").count() == 0
    if source == "report":
        assert len(requests) == 1
        return
    go_to(tab, "Text search")
    tab.get_by_role("searchbox").fill("espresso")
    expect(tab.locator("mark")).to_have_text("Espresso", timeout=30_000)
    expect(tab.get_by_role("button", name="Delete")).to_be_hidden()
    tab.get_by_text("Download as").click()
    with tab.expect_download(timeout=30_000) as saved:
        tab.get_by_role("button", name="Findings (CSV)").click()
    assert saved.value.suggested_filename == f"127.0.0.1_{site.port}-findings.csv"


def test_the_report_and_the_server_select_the_same_rows(cli, site, tab):
    cli("report", "--format", "html", "--output", "report.html")
    server = Server(cli, "--db", "crawl.db")
    tab.goto(server.url + "/docs")
    data = (cli.folder / "report.html").read_text().split('id="data">')[1].split("</script>")[0]
    select = """async ([rows, query]) => {
      const { UrlTable } = await import("/static/table.js");
      return new UrlTable(rows).select(query).map((row) => row.id);
    }"""
    searches = [{"search": words} for words in ("list 1", "é", "broken", "%C3", "a1", "#")]
    sorts = [{"sort": sort} for sort in ("path", "-words", "linksIn", "-title")]
    for query in [*searches, *sorts, {"kind": "redirect"}, {"kind": "any"}]:
        wanted = query | {"name": "urls", "limit": 999}
        rows = server("GET", "/jobs/db/view/list", params=wanted).json()["rows"]
        assert tab.evaluate(select, [json.loads(data)["urls"], query]) == [r["id"] for r in rows]
    server("DELETE", "/jobs/db", 409)


def crawl_from_the_form(tab, url):
    tab.get_by_label("URL", exact=True).fill(url)
    tab.get_by_role("button", name="Crawl", exact=True).dblclick()


def test_a_crawl_that_runs(cli, serve, tab):
    site = serve(fan(120, delay=0.3) | {"/0": links("/gone")})
    server = Server(cli, "--token", "clé-密")
    tab.goto(server.url)
    for token in ("пароль", "clé-密"):
        tab.get_by_label("token").fill(token)
        tab.keyboard.press("Enter")
        if token == "пароль":
            tab.reload()
            expect(tab.get_by_role("alert")).to_have_text("Wrong token.")
    expect(tab.locator("#jobs")).to_have_text("None yet.")
    crawl_from_the_form(tab, site.url)
    go_to(tab, "Tree")
    tab.get_by_label("Pages under /0", exact=True).click()
    go_to(tab, "Pages")
    tab.get_by_role("searchbox").fill("page 119")
    tab.get_by_role("button", name="Stop").click()
    tab.get_by_role("button", name="Resume").click()
    wait_until(lambda: tab.wait_for_timeout(20) or len(site.seen) > 60)
    site.stop()
    expect(tab.locator("#trouble")).to_contain_text("The site is down", timeout=30_000)
    site.start()
    expect(tab.locator("#progress")).to_contain_text(
        "Finished: 122 fetched, 1 broken", timeout=60_000
    )
    expect(tab.locator("tbody .url")).to_have_text("Page 119/119")
    go_to(tab, "Tree")
    expect(tab.locator("#tree small.broken:visible")).to_have_text("broken: 404")
    expect(tab.locator("#jobs li")).to_have_count(1)


def test_advice_works_on_the_page_and_an_old_bookmark_opens(cli, serve, tab):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /", "/": "Home"})
    for n in range(55):
        job = {"id": f"old{n}", "url": f"http://{n}.test/", "settings": {}, "created_at": n}
        cli.write(f"crawls/old{n}/job.json", json.dumps(job | {"state": "stopped"}))
    tab.goto(Server(cli).url + "/#old0")
    expect(tab.locator("#title")).to_have_text("http://0.test/")
    crawl_from_the_form(tab, site.url.removeprefix("http://"))
    tab.get_by_role("button", name="Crawl it over http").click(timeout=60_000)
    expect(tab.locator("#trouble")).to_contain_text("untick “Obey robots.txt”", timeout=30_000)
