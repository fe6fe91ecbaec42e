"""Links that act are not followed, and passwords in links are not shown."""

import pytest

from crawler.policy.unsafe import why_unsafe
from crawler.urls import without_password
from tests.support.server import links, redirect, typed

WITH_A_TOKEN = [
    "/files?delete=plan.pdf&sectok=0a1b",
    "/post.php?post=4&_wpnonce=9f",
    "/x?csrfToken=1",
    "/x?a=1;sesskey=1",
    "/x?authenticity_token=1",
    "/x?__RequestVerificationToken=1",
]
ACTING = [
    "/notes/4/delete",
    "/notes/Delete/4",
    "/delete/plan.pdf",
    "/accounts/logout/",
    "/users/sign_out",
    "/Account/LogOff",
    "/logout.php",
    "/logout.html",
    "/logout;jsessionid=1",
    "/wiki/Special:UserLogout",
    "/l%C3%B6schen/3",
    "/deleteUser.aspx",
    "/cart/remove-item/4",
    "/user_delete?id=4",
    "/index.php?do=logout",
    "/index.php?page=logout",
    "/index.php?task=user.logout",
    "/index.php?r=post%2Fdelete&id=3",
    "/?q=user/logout",
    "/?logout",
    "/list?del=3",
    "/list?delete_id=3",
    "/list?action=delete_post&p=3",
    "/list?do[delete]=1",
    "/plugins?action=activate&plugin=x",
    "/comment/4?token=0a1b",
]
PAGES = [
    "/manual/sql-delete.html",
    "/manual/delete.html",
    "/manual/sql-delete.html?id=4",
    "/blog/how-to-remove-stains",
    "/blog/2020/05/remove-stains?page=2",
    "/help/how-to-log-out",
    "/deleted-scenes",
    "/archive/2020",
    "/delivery",
    "/search?q=delete",
    "/search?q=logout",
    "/wiki?title=Delete",
    "/list?page_token=0a1b",
    "/list?action=view&id=4",
    "/doku.php?do=login&sectok=",
]


def unsafe(targets, logged_in):
    return [target for target in targets if why_unsafe(f"http://a.test{target}", logged_in)]


def test_tokens_always_count_and_words_only_with_a_login():
    everything = WITH_A_TOKEN + ACTING + PAGES
    assert unsafe(everything, logged_in=False) == WITH_A_TOKEN
    assert unsafe(everything, logged_in=True) == WITH_A_TOKEN + ACTING


def test_actions_are_skipped_counted_explained_and_can_be_followed(cli, serve):
    home = links("/notes/4/delete", "/bye", "/help/how-to-log-out", "/tasks/1")
    home += """<a href="/tasks/1" data-method="delete">x</a> <img src="/icons/delete/16.png">
    <a href="/tasks/2" DATA-METHOD=post>x</a> <a href="/tasks/3" data-confirm="Sure?">x</a>
    <a href="/tasks/4" onclick="return confirm('Sure?')">x</a> <img src="/logout">
    <a href="/tasks/5" data-method="get">x</a>"""
    site = serve({"/": home, "/bye": redirect("/logout")}, "A page")
    run = cli("run", site.url, "--assets", "--header", "Cookie: sid=7")
    pages = {"/", "/bye", "/help/how-to-log-out", "/tasks/1", "/tasks/5", "/icons/delete/16.png"}
    assert site.fetched == pages
    assert "unsafe: 5" in run.stderr
    why = cli("why", "/notes/4/delete").stdout
    assert "`delete` in its path" in why and "--follow-unsafe" in why

    cli("resume", "--follow-unsafe", "/tasks/", "--header", "Cookie: sid=7")
    assert site.fetched - pages == {"/tasks/2", "/tasks/3", "/tasks/4"}


def test_without_a_login_only_marked_links_and_tokens_are_left(cli, serve):
    home = links("/docs/delete", "/vote?csrf=1") + "<template></template><a href=/x hx-delete=/x>"
    site = serve({"/": home}, "A page")
    cli("run", site.url)
    assert site.fetched == {"/", "/docs/delete"}


@pytest.mark.parametrize("format", ["text", "json", "junit"])
def test_check_shows_no_password(cli, serve, format):
    site = serve()
    address = f"bob:SESAME@127.0.0.1:{site.port}"
    site.routes = {
        "/": f'<a href="http://{address}/a">a</a><img src="//{address}/b"><link rel=icon href=s>',
        "/s": typed("text/css", f"p {{ background: url(http://{address}/c) }}"),
    }
    shown = cli("check", site.url, "--format", format, status=1).stdout
    assert "SESAME" not in shown and shown.count("***@127.0.0.1") == 3


def test_no_export_shows_a_password_from_a_links_text_or_a_redirect(cli, serve):
    link = "http://bob:SESAME@outside.invalid/"
    routes = {"/": f'<a href="{link}">{link}</a>' + links("/f"), "/f": redirect("ftp" + link[4:])}
    cli("run", serve(routes).url)
    shown = cli("report", "-f", "csv", "--table", "links").stdout + cli("report").stdout
    assert "SESAME" not in shown and shown.count("***@outside.invalid") == 2


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("HTTP:\\\\bob:p@ss@a.test/x@y", "HTTP:\\\\***@a.test/x@y"),
        ("https:bob:open sesame@a.test", "https:***@a.test"),
        ("/\t/bob:p@a.test", "/\t/***@a.test"),
        ("https://a.test/@bob", "https://a.test/@bob"),
        ("bob@a.test", "bob@a.test"),
    ],
)
def test_every_spelling_of_a_password(written, shown):
    assert without_password(written) == shown
