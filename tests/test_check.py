import json

from lxml import etree

from tests.support.server import links, redirect, typed


def findings(cli, *arguments, status=1):
    return json.loads(cli("check", *arguments, "--format", "json", status=status).stdout)


def test_every_kind_of_fault_with_its_line_and_spelling(cli, serve):
    page = """<link rel="stylesheet" href="s.css">
    <!-- <a href="gone">old</a> -->
    <a class=x HREF='./gone'>a</a> <a href="/loop">b</a>
    <img src="ok.png" srcset="ok.png 1x, big,2.png 2x">
    <script src="app.js?a=1&amp;b=2"></script>
    <p style="background: url('bg.png')"><a href="/moved#absent">c</a>"""
    css = '@import "more.css";\n/* url(no.png) */\nb { background: url(font.woff) }'
    routes = {"/": page, "/s.css": typed("text/css", css), "/ok.png": typed("image/png")}
    site = serve(routes | {"/loop": redirect("/loop"), "/moved": redirect("/here"), "/here": ""})
    found = {
        (f["kind"], f["problem"], r["page"].removeprefix(site.origin), r["line"], r["href"])
        for f in findings(cli, site.url)["broken"]
        for r in f["referrers"]
    }
    assert found == {
        ("link", "404", "/", 3, "./gone"),
        ("link", "redirect loop", "/", 3, "/loop"),
        ("asset", "404", "/", 4, "big,2.png"),
        ("asset", "404", "/", 5, "app.js?a=1&b=2"),
        ("asset", "404", "/", 6, "bg.png"),
        ("fragment", "no such anchor", "/", 6, "/moved#absent"),
        ("asset", "404", "/s.css", 1, "more.css"),
        ("asset", "404", "/s.css", 3, "font.woff"),
    }
    assert list(cli.folder.iterdir()) == []


def test_no_false_alarms(cli, serve):
    hrefs = "#old #caf%C3%A9 #café #a%20b #50%25 #x%41 # #top #TOP"
    hrefs += " #:~:text=x #old:~:text=x #/route #!/x"
    hrefs += " /a.pdf#page=2 /skipped#x /moved#there /own#lost /meta#lost /app"
    hrefs += " javascript:go() mailto:a@b.invalid file:///nowhere http://outside.invalid/#x"
    routes = {
        "/": '<a name="old"></a><p id="café"><p id="a b"><p id="50%"><p id="x%41">'
        + links(*hrefs.split()),
        "/a.pdf": typed("application/pdf"),
        "/moved": redirect("/target"),
        "/own": redirect("/target#there"),
        "/meta": '<meta http-equiv="refresh" content="0; url=/target">',
        "/app": redirect("myapp://open"),
        "/target": '<h1 id="there"><link rel="preconnect" href="/none"><img src="">',
    }
    assert "nothing is broken" in cli("check", serve(routes).url, "--exclude", "skipped").stdout


def test_external_links_get_one_request_each(cli, serve):
    answers = {f"/{status}": {"status": status} for status in (401, 403, 404, 429)}
    other = serve(answers | {"/ok": links("/deeper")})
    site = serve({"/": links(*(other.origin + path for path in other.routes), other.url + "ok#x")})
    assert findings(cli, site.url, status=0)["broken"] == [] and other.seen == []
    found = findings(cli, site.url, "--external", "--backoff", 0)
    assert [finding["problem"] for finding in found["broken"]] == ["404"]
    assert [finding["problem"] for finding in found["unverified"]] == ["401", "403", "429"]
    assert other.hits == dict.fromkeys([*other.routes, "/robots.txt"], 1)


def test_a_missing_directory_is_one_entry_and_orphans_are_listed(cli):
    cli.write(
        "site/index.html", links(*(f"api/v{n % 3}/{n}.html" for n in range(400)), "a/x.html", "a/")
    )
    cli.write("site/a/index.html", "")
    cli.write("site/a/lost page.html", "")
    text = cli("check", "./site", status=1).stdout
    assert "Missing directory /api/  [400 targets], from 1 page" in text
    assert "Broken link /a/x.html  [404], from 1 page\n    /:401  a/x.html" in text
    assert "1 orphan page, which no link leads to\n    /a/lost%20page.html" in text
    assert len(text.splitlines()) < 15


def test_orphans_from_a_sitemap(cli, serve):
    listed = typed("text/plain", "{origin}/\n{origin}/a\n{origin}/b\n{origin}/lonely")
    site = serve(
        {"/": links("/a"), "/a": links("/b"), "/b": "", "/lonely": "", "/sitemap.xml": listed}
    )
    assert findings(cli, site.url, "--sitemaps", status=0)["orphans"] == [site.url + "lonely"]


def test_ignore_baseline_and_junit(cli):
    cli.write("site/index.html", links("old.html", "#<é>", "tmp/x"))
    cli("check", "./site", "--ignore", "/tmp/", "--baseline", "known.txt", "--update-baseline")
    known = (cli.folder / "known.txt").read_text()
    cli.write("known.txt", (known.replace("\n", " \r\n\r\n")).encode("utf-8-sig"))
    assert (
        "3 ignored" in cli("check", "./site", "--ignore", "/tmp/", "--baseline", "known.txt").stdout
    )
    assert len(findings(cli, "./site", "--baseline", "known.txt")["broken"]) == 1
    suite = etree.fromstring(cli("check", "./site", "-f", "junit", status=1).stdout.encode())[0]
    assert [case.get("name") for case in suite] == ["/old.html", "/tmp/x", "/#<é>"]
    assert suite.get("failures") == "3"


def test_check_is_never_stale_but_can_judge_a_database(cli):
    cli.write("site/index.html", links("new.html") + "<img src=a.png>")
    cli("run", "./site")
    cli.write("site/new.html", "")
    cli.write("site/a.png", "")
    cli("check", "./site")
    assert "resume --assets" in cli("check", "--db", "crawl.db", status=1).stdout
    assert "--fresh" in cli("check", "./site", "--db", "crawl.db", status=1).stderr
