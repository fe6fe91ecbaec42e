"""Cookies as other programs save them, and the sites that may share one."""

import json
from http import cookiejar

import pytest
from requests.cookies import create_cookie

from crawler.errors import SettingsError
from crawler.fetch.cookie_files import read_cookie_file
from crawler.fetch.cookies import Jar
from crawler.model import Cookie
from crawler.urls import site_of

EXTENSION = {"domain": "a.test", "hostOnly": True, "session": True, "name": "sid", "value": "7"}
FILES = {
    "curl": "# Netscape HTTP Cookie File\n\n#HttpOnly_a.test\tFALSE\t/\tFALSE\t0\tsid\t7\n",
    "wget": "a.test:8080\tFALSE\t/\tFALSE\t0\tsid\t7\nb.test\tFALSE\t/\tFALSE\t0\tempty\t\n",
    "extension": json.dumps([EXTENSION, EXTENSION | {"name": "old", "expirationDate": 1.5}]),
    "playwright": json.dumps({"cookies": [EXTENSION | {"expires": -1}], "origins": []}),
}


def sent(path):
    return list(read_cookie_file(str(path)).pairs_for("http://a.test:8080/").values())


@pytest.mark.parametrize("writer", FILES)
def test_files_of_other_programs(cli, writer):
    assert sent(cli.write("c", FILES[writer].encode("utf-8-sig"))) == ["sid=7"]


@pytest.mark.parametrize("kind", [cookiejar.MozillaCookieJar, cookiejar.LWPCookieJar])
def test_files_that_python_writes(tmp_path, kind):
    jar = kind(tmp_path / "c")
    jar.set_cookie(create_cookie("sid", "a b=7", domain="a.test"))
    jar.set_cookie(create_cookie("wide", "1", domain=".a.test", expires=4_000_000_000))
    jar.set_cookie(create_cookie("secure", "2", domain="a.test", secure=True))
    jar.save(ignore_discard=True)
    assert sorted(sent(tmp_path / "c")) == ["sid=a b=7", "wide=1"]


OPEN_LINE = "a.test\tFALSE\t/\tFALSE\t0\topen\t1\n"
LWP_LINE = 'Set-Cookie3: {}=1; path="/"; domain="a.test"; {}\n'


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (FILES["curl"] + OPEN_LINE, ["open=1; Path=/"]),
        (FILES["wget"] + OPEN_LINE, []),
        (FILES["extension"], []),
        (
            json.dumps([EXTENSION | {"domain": ".a.test", "secure": True, "httpOnly": False}]),
            ["sid=7; Path=/; Domain=.a.test; Secure"],
        ),
        (LWP_LINE.format("sid", "httponly=None") + LWP_LINE.format("open", ""), ["open=1; Path=/"]),
    ],
)
def test_scripts_get_only_what_is_known_not_to_be_http_only(cli, content, expected):
    jar = read_cookie_file(str(cli.write("c", content)))
    assert jar.for_scripts(jar.pairs_for("https://a.test/")) == expected


def test_a_cookie_that_the_first_release_stored_is_sent_but_hidden_from_scripts():
    jar = Jar()
    jar.restore(Cookie("a.test", "a.test", "/", "sid", '["7", false, null, false]'))
    pairs = jar.pairs_for("http://a.test/")
    assert (pairs, jar.for_scripts(pairs)) == ({"sid": "sid=7"}, [])


def test_a_value_outside_latin_1_is_sent_as_utf_8(cli, serve):
    site = serve({"/": ""})
    cli("run", site.url, "--cookies", cli.write("c", "127.0.0.1\tFALSE\t/\tFALSE\t\tcity\t北京"))
    assert site.seen[-1].headers["Cookie"].encode("latin-1").decode() == "city=北京"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\nsid=s3cret", "line 2"),
        ('[{"name": "s3cret"}]', "entry 1"),
        ('[{"domain": "a", "name": "a", "value": "s3cret\\nX: 1"}]', "entry 1"),
        ('{"s3cret', "not valid JSON"),
        ('{"a": "s3cret"}', "no list"),
    ],
)
def test_a_bad_file_is_refused_without_showing_it(cli, content, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        sent(cli.write("c", content))
    assert "s3cret" not in str(raised.value).replace(str(cli.folder), "")


def test_sites_go_by_the_public_suffix_list():
    hosts = ["www.a.co.uk", "a.github.io", "x.a.com", "10.0.0.1", "localhost", "co.uk"]
    assert list(map(site_of, hosts)) == ["a.co.uk", "a.github.io", "a.com", *hosts[3:]]
    headers = ["public=1; Domain=github.io", "own=\xe5\x8c\x97; Domain=a.github.io"]
    changes = Jar().receive("https://www.a.github.io/", headers, "a.github.io")
    assert [cookie.name for cookie in changes] == ["own"]
