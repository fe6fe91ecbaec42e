"""The prefix follows the start URL."""

from tests.support.server import links, redirect

DOCS = {"/docs/4.2/": links("setup", "/blog/", "/docs/4.1/"), "/docs/4.2/setup": links("more")}


def test_a_start_that_redirects_takes_the_prefix_with_it(cli, serve, database):
    hops = {"/docs/latest/": redirect("/choose.php"), "/choose.php": redirect("/docs/4.2/")}
    site = serve(DOCS | hops)
    cli("run", site.url + "docs/latest/", "--scope", "prefix", "--max-pages", 4, "--db", database)
    cli("resume", "--max-pages", "none", "--db", database)
    assert site.fetched == {*DOCS, *hops, "/docs/4.2/more"}


def test_a_login_page_or_a_listed_url_does_not_move_the_prefix(cli, serve):
    form = "<form><input type=password></form>" + links("/blog/")
    site = serve({"/docs/": redirect("/login.php"), "/login.php": form, "/docs/a": redirect("/")})
    cli.write("list.txt", "/docs/a")
    cli("run", site.url + "docs/", "--scope", "prefix", "--urls-from", "list.txt")
    assert site.fetched == {"/docs/", "/login.php", "/docs/a"}


def test_the_summary_says_when_the_prefix_leaves_out_nearly_everything(cli, serve):
    site = serve(DOCS | {"/blog/post": links("/blog/", "/blog/other", "http://elsewhere.invalid/")})
    summary = cli("mirror", site.url + "blog/post", "copy").stderr
    assert "2 on the same host" in summary and "resume --scope host" in summary
    assert "1 off the site" in summary
    assert "--scope" not in cli("mirror", site.url + "docs/4.2/", "docs").stderr
