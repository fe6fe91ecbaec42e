"""A built folder is checked as it will be deployed."""

import json

import pytest

from crawler.folder.site import Folder
from tests.support.server import links

ADDRESS = "https://pages.test/orchard"


def build(cli, files):
    for name, content in files.items():
        cli.write(f"site/{name}", content)


def check(cli, *flags, status=1):
    found = json.loads(cli("check", "./site", "-f", "json", *flags, status=status).stdout)
    return [finding["url"].split("/", 3)[3] for finding in found["broken"]], found


def test_a_folder_is_mounted_at_its_path(cli, serve):
    host = serve({"/other/": links("/deeper")})
    good = ["/orchard", "/orchard/pears/", f"{host.url}orchard/pears/#ripe", "/", "/other/"]
    build(
        cli,
        {
            "index.html": '<link rel=stylesheet href="/orchard/site.css">' + links(*good),
            "site.css": "p { background: url(/bark.png) }",
            "bark.png": "",
            "pears/index.html": '<p id="ripe">' + links("/orchard/lost.html", "/pears/"),
            "sitemap.xml": f"<urlset><url><loc>{host.url}orchard/listed</loc></url></urlset>",
        },
    )
    flags = ["--folder-origin", f"{host.url}orchard/", "--sitemaps"]
    broken, found = check(cli, *flags, "--db", "crawl.db")
    assert broken == ["bark.png", "orchard/listed", "orchard/lost.html", "pears/"]
    assert "2 off the site" in " ".join(found["notes"]) and host.seen == []
    sitemap = cli("report", "--format", "sitemap").stdout
    assert sitemap.count("<loc>") == 2 and f"<loc>{host.url}orchard/pears/</loc>" in sitemap

    assert "" in check(cli, *flags, "--external")[0]
    assert host.fetched == {"/", "/other/", "/pears/", "/bark.png"}


def test_check_names_the_setting_that_would_mend_the_links(cli):
    build(cli, {"index.html": links("/prices", "/lost"), "prices.html": "", "prices/a.png": ""})
    broken, found = check(cli)
    assert broken == ["lost", "prices"] and "--clean-urls would mend 1 link" in found["notes"][0]
    broken, found = check(cli, "--clean-urls")
    assert (broken, found["notes"], found["orphans"]) == (["lost"], [], [])
    build(cli, {"index.html": links("/orchard/prices.html")})
    assert "--folder-origin https://HOST/orchard/" in check(cli)[1]["notes"][0]


def test_the_links_of_orphans_are_checked(cli):
    build(
        cli,
        {
            "index.html": links("a/index.html"),
            "a/index.html": "",
            "old/index.html": links("gone.html", "../older.html"),
            "older.html": "",
            "404.html": links("/help"),
            "node_modules/x/demo.html": links("nothing"),
        },
    )
    broken, found = check(cli)
    assert broken == ["help", "old/gone.html"]
    assert found["orphans"] == ["http://site.invalid/old/", "http://site.invalid/older.html"]
    assert check(cli, "--no-orphans", status=0)[1]["orphans"] == found["orphans"]


RULES = """\ufeff# Moved pages\r
/old.html   /new.html
/shadowed.html /new.html 302
/forced.html /new.html 302!  # although the file is there
/blog/:year/:name/ /posts/:name-:year 308
/docs/* https://docs.test/v2/:splat#top
/store id=:id /items/:id
/app/* /new.html 200
/api/* https://api.test/:splat 200
/secret /404.html 410
/de /de/ 302 Language=de
https://elsewhere.test/* /new.html 301!
/caf%C3%A9 /new.html
/orchard/whole /orchard/new.html
nonsense
/a /b 30x
"""
ANSWERS = {
    "/old.html?x=1": (301, f"{ADDRESS}/new.html?x=1"),
    "/shadowed.html": (200, "shadowed.html"),
    "/forced.html": (302, f"{ADDRESS}/new.html"),
    "/blog/2020/a%20b": (308, f"{ADDRESS}/posts/a%20b-2020"),
    "/blog/2020": (404, None),
    "/docs/a/b.html": (301, "https://docs.test/v2/a/b.html#top"),
    "/docs": (301, "https://docs.test/v2/#top"),
    "/store?id=7": (301, f"{ADDRESS}/items/7"),
    "/store": (404, None),
    "/app/inbox/3": (200, "new.html"),
    "/api/x": (302, "https://api.test/x"),
    "/secret/": (410, None),
    "/de": (404, None),
    "/caf%c3%a9": (301, f"{ADDRESS}/new.html"),
    "/whole": (301, f"{ADDRESS}/new.html"),
    "/..%2foutside.html": (404, None),
    "/link.html": (404, None),
    "/%00": (404, None),
}


@pytest.mark.parametrize("target", ANSWERS)
def test_how_a_folder_with_redirects_answers(cli, target):
    build(cli, {"_redirects": RULES, "new.html": "", "shadowed.html": "", "forced.html": ""})
    (cli.folder / "site/link.html").symlink_to(cli.write("outside.html", ""))
    folder = Folder(str(cli.folder / "site"), ADDRESS, clean_urls=False)
    found = folder.look_up(ADDRESS + target)
    assert (found.status, found.location or (found.file and found.file.name)) == ANSWERS[target]
    assert folder.redirects.bad_lines == [15, 16]


def test_a_catch_all_rule_does_not_hide_a_missing_image(cli):
    page = links("/route") + "<img src=/lost.png>"
    build(cli, {"index.html": page, "_redirects": "/* /index.html 200\noops"})
    run = cli("check", "./site", status=1)
    assert "Broken asset /lost.png  [HTML, not" in run.stdout and "/route " not in run.stdout
    assert "_redirects has lines that are no rules" in run.stderr
