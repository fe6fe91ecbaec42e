"""Results say what they leave out, and a changed setting is applied or refused."""

import json

import pytest

import crawler
from tests.support.server import links, tree

CAVEAT = "only part of the site (10 cut by max_pages)"


@pytest.fixture
def site(serve):
    pages = tree(12)
    return serve(pages | {"/": pages["/"] + "<img src=a.png>" + links("http://outside.invalid/")})


def test_every_verdict_on_part_of_a_site_says_so(cli, site, tab):
    summary = cli("run", site.url, "--max-pages", 2).stderr
    assert summary.splitlines()[0].endswith(f", but {CAVEAT}")
    assert "1 off the site; `crawler resume --external` checks them" in summary

    verdict = cli("check").stdout.splitlines()[-1]
    assert verdict.startswith(f"Checked 2 URLs, {CAVEAT}: nothing is broken. Not checked: 1 ")
    assert CAVEAT in cli("check", "-f", "junit").stdout
    gaps = json.loads(cli("check", "-f", "json").stdout)["coverage"]["gaps"]
    assert {gap["reason"]: gap["urls"] for gap in gaps} == {"max_pages": 10, "asset": 1, "scope": 1}

    cli("report", "-f", "html", "-o", "report.html")
    tab.goto((cli.folder / "report.html").as_uri())
    assert CAVEAT in tab.inner_text("#coverage h2")
    assert "in part of the site" in tab.inner_text(".card:nth-child(2)")
    assert tab.locator(".card .good").count() == 0


def test_a_whole_site_gets_no_caveat(cli, serve):
    site = serve(tree(12))
    assert cli("run", site.url).stderr.splitlines()[0] == f"Finished {site.url} (crawl.db)"
    assert cli("check").stdout == "Checked 12 URLs: nothing is broken.\n"


def test_a_finished_crawl_is_not_returned_for_other_settings(cli, site):
    database = cli.folder / "crawl.db"
    crawler.crawl(site.url, database=database, max_pages=2)
    for settings, name in [({}, "max_pages"), ({"max_pages": 2, "assets": True}, "assets")]:
        with pytest.raises(crawler.SettingsError, match=f"made with another {name}"):
            crawler.crawl(site.url, database=database, **settings)
    same = crawler.crawl(site.url, database=database, max_pages=2, connections=3)
    assert len(list(same.pages())) == 2 == len(site.fetched)


def test_resume_applies_new_selectors_to_the_stored_pages(cli, site, database):
    cli("run", site.url, "--db", database, "--extract", "old: a")
    site.seen.clear()
    cli("resume", "--db", database, "--extract", "title: title")
    assert cli.sql("SELECT name, count(*) FROM extracted GROUP BY 1") == [("title", 12)]
    assert site.seen == []


def test_resume_refuses_a_change_that_it_cannot_make(cli, site):
    cli("run", site.url, "--no-store-bodies", "--max-pages", 5)
    refusal = cli("resume", "--extract", "title: title", status=2).stderr
    assert "Give it to `refresh`" in refusal and "Changed settings" not in refusal
    notice = cli("resume", "--extract", "title: title", "--max-pages", "none").stderr
    assert "holds for pages fetched from now on" in notice
    cli("refresh")
    assert cli.sql("SELECT count(*) FROM extracted") == [(12,)]
