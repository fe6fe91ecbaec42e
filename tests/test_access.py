"""Credentials, cookies, proxies, TLS and the address guard."""

import socket
import ssl
import stat

import pytest
import trustme

from crawler.config.model import Settings
from crawler.engine.components import Components
from crawler.errors import Refused
from crawler.fetch import guard
from crawler.fetch.base import Request
from crawler.fetch.cookie_files import read_cookie_file
from crawler.fetch.cookies import Jar
from crawler.fetch.credentials import Credentials
from tests.support.server import fan, links, redirect


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.glob("crawl.db*"))


def test_credentials_go_only_to_the_start_host_and_are_never_kept(cli, serve):
    other = serve({"/": ""})
    site = serve({"/": links("/away", other.url), "/away": redirect(other.url + "x")})
    cli.write("cookies.txt", "127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\tc00kie\n")
    flags = ["--auth", "me:hunter2", "--header", "X-Key: k3y-k3y", "--cookies", "cookies.txt"]
    run = cli(
        "run", site.url, "--scope", "any", "--user-agent", "bot", "--log-level", "debug", *flags
    )
    names = ("Authorization", "X-Key", "Cookie", "User-Agent")
    assert {tuple(map(seen.headers.get, names)) for seen in site.seen} == {
        ("Basic bWU6aHVudGVyMg==", "k3y-k3y", "sid=c00kie", "bot")
    }
    assert {tuple(map(seen.headers.get, names)) for seen in other.seen} == {
        (None, None, None, "bot")
    }
    for secret in ("hunter2", "bWU6aHVudGVyMg", "k3y-k3y", "c00kie"):
        assert secret not in run.stderr and secret.encode() not in all_bytes(cli.folder)
    assert "needs auth and the header X-Key" in cli("resume", status=2).stderr


def test_resume_reads_a_secret_from_the_environment_again(cli, serve):
    site = serve(fan(1))
    cli.env["SITE_TOKEN"] = "first"
    cli("run", site.url, "--bearer-token", "${SITE_TOKEN}", "--max-pages", 1)
    del cli.env["SITE_TOKEN"]
    assert "SITE_TOKEN" in cli("resume", "--max-pages", 2, status=2).stderr
    cli.env["SITE_TOKEN"] = "second"
    cli("resume", "--max-pages", 2)
    assert site.seen[-1].headers["Authorization"] == "Bearer second"


@pytest.mark.parametrize(("start", "trusted"), [("https", {"https"}), ("http", {"http", "https"})])
def test_credentials_never_go_down_to_http(start, trusted):
    credentials = Credentials(Settings(bearer_token="t"), [f"{start}://a.test/"])
    jar = Jar()
    jar.receive(f"{start}://a.test/", ["session=1"], "a.test")
    for header in ("Authorization", "Cookie"):
        sent = {
            s for s in ("http", "https") if header in credentials.headers_for(f"{s}://a.test/", jar)
        }
        assert sent == trusted


def test_session_cookies_are_shared_kept_private_and_then_erased(cli, serve):
    site = serve(fan(30, delay=0.02))
    site.routes["/"] = {"body": site.routes["/"], "headers": {"Set-Cookie": "sid=s3ss10n-v4lue"}}
    cli("run", site.url, "--workers", 3, "--delay", 0.2, "--max-time", 1)
    assert stat.S_IMODE((cli.folder / "crawl.db").stat().st_mode) == 0o600
    assert b"s3ss10n-v4lue" in all_bytes(cli.folder)
    cli("resume", "--delay", 0)
    assert [seen.headers["Cookie"] for seen in site.seen[2:]] == ["sid=s3ss10n-v4lue"] * 30
    assert b"s3ss10n-v4lue" not in all_bytes(cli.folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cookie_file_as_people_save_it(tmp_path, encoding):
    lines = [
        "",
        "#HttpOnly_.A.test\ttrue\t/\tFALSE\t0\twide\t1",
        "a.test FALSE / TRUE 9999999999 secure 2",
        "a.test\tFALSE\t/\tFALSE\t1\texpired\t3",
    ]
    (tmp_path / "c.txt").write_bytes("\r\n".join(lines).encode(encoding))
    jar = read_cookie_file(str(tmp_path / "c.txt"))
    assert jar.pairs_for("https://a.test/") == {"wide": "wide=1", "secure": "secure=2"}
    assert jar.pairs_for("https://sub.a.test/") == {"wide": "wide=1"}


def test_a_proxy_from_the_environment_and_a_www_twin(cli, serve):
    proxy = serve(
        {
            "http://shop.test/": redirect("http://www.shop.test/", 301),
            "http://www.shop.test/": links(
                "/%7ea?", "http://blog.shop.test/", "http://127.0.0.1:9/"
            ),
        }
    )
    cli.env["http_proxy"] = proxy.origin.replace("//", "//me:pw@")
    cli("run", "http://shop.test", "--no-allow-private")
    assert "http://www.shop.test/%7ea?" in proxy.fetched
    assert "http://blog.shop.test/" not in proxy.fetched
    assert proxy.seen[-1].headers["Proxy-Authorization"] == "Basic bWU6cHc="
    cli("resume", "--scope", "any")
    assert "http://blog.shop.test/" in proxy.fetched
    assert cli.sql("SELECT url FROM urls WHERE reason = 'private'") == [("http://127.0.0.1:9/",)]


def test_a_malformed_proxy_is_refused_without_its_password(cli, serve):
    cli.env["http_proxy"] = "http://me:hunter/2@127.0.0.1:9"
    message = cli("run", serve().url, status=1).stderr
    assert "the proxy should be" in message and "hunter" not in message


def test_tls_is_verified(cli, serve):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(cli.folder / "ca.pem")
    site = serve(fan(2), tls=context)
    assert "certificate: " in cli("run", site.url, status=1).stderr
    assert site.seen == []
    cli("run", site.url, "--ca-bundle", "ca.pem")
    assert "Warning" not in cli("run", site.url, "--no-verify-tls", "--fresh").stderr
    assert site.hits["/1"] == 2


def test_a_public_crawl_connects_only_to_the_public_address_that_it_checked(serve, monkeypatch):
    site, lookups = serve({"/": ""}), []
    # 127.0.0.1 plays the public address here, and 127.0.0.2 the private one.
    monkeypatch.setattr(guard, "is_private", lambda address: address != "127.0.0.1")
    answers = {"start.test": ["1"], "inner.test": ["2"], "rebind.test": ["1", "2"]}
    real = socket.getaddrinfo

    def resolver(name, *arguments, **options):
        if name in answers:
            lookups.append(name)
            name = f"127.0.0.{answers[name][min(lookups.count(name), len(answers[name])) - 1]}"
        return real(name, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    components = Components(Settings(start_urls=[f"http://start.test:{site.port}/"]))
    assert components.fetch(Request(f"http://rebind.test:{site.port}/", {})).status == 200
    for host in ("inner.test", "127.0.0.2"):
        with pytest.raises(Refused, match=r"private address 127\.0\.0\.2"):
            components.fetch(Request(f"http://{host}:{site.port}/", {}))
    assert len(site.seen) == 1


def test_which_addresses_are_private():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1"
    private += " ::1 :: fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [address for address in private.split() if not guard.is_private(address)] == []
    assert not any(map(guard.is_private, ["1.2.3.4", "2600::1", "::ffff:1.2.3.4"]))
