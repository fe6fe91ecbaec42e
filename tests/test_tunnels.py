"""https through a proxy, which may itself speak TLS."""

import asyncio
import ssl
import threading
from contextlib import closing, suppress

import pytest
import trustme

from crawler.config.model import Settings
from crawler.errors import PageError
from crawler.fetch.base import Request
from crawler.fetch.guard import Guard
from crawler.fetch.http import HttpFetcher

ENDINGS = (OSError, EOFError, asyncio.CancelledError)


class Tunnel:
    """A proxy whose every tunnel leads to one site, which drips on /drip."""

    def __init__(self, tls, proxy_tls):
        self.proxy_heads, self.site_heads = [], []
        self.ready, self.done = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=asyncio.run, args=(self.serve(tls, proxy_tls),))
        self.thread.start()
        self.ready.wait()

    async def serve(self, tls, proxy_tls):
        site = await asyncio.start_server(self.site, "127.0.0.1", 0, ssl=tls)
        proxy = await asyncio.start_server(self.proxy, "127.0.0.1", 0, ssl=proxy_tls)
        self.site_port, self.port = (each.sockets[0].getsockname()[1] for each in (site, proxy))
        self.ready.set()
        await asyncio.to_thread(self.done.wait)
        site.close()
        proxy.close()

    async def site(self, reader, writer):
        with suppress(*ENDINGS), closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self.site_heads.append(head.decode())
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n")
                for _ in range(40):
                    writer.write(b"x")
                    await asyncio.sleep(0.1 if b"/drip" in head else 0)

    async def proxy(self, reader, writer):
        async def pump(source, sink):
            while data := await source.read(4096):
                sink.write(data)

        with suppress(*ENDINGS), closing(writer):
            self.proxy_heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
            back, on = await asyncio.open_connection("127.0.0.1", self.site_port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with closing(on):
                await asyncio.gather(pump(reader, on), pump(back, writer))


@pytest.fixture(params=["http", "https"])
def tunnel(request, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("site.test", "127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    tunnel = Tunnel(tls, tls if request.param == "https" else None)
    proxy = f"{request.param}://me:pw@127.0.0.1:{tunnel.port}"
    settings = Settings(proxy=proxy, ca_bundle=str(tmp_path / "ca"), deadline=0.5)
    fetch = HttpFetcher(settings, Guard((), True))
    tunnel.proxy_url = proxy
    tunnel.get = lambda url: b"".join(fetch(Request(url, {})).chunks)
    yield tunnel
    fetch.close()
    tunnel.done.set()
    tunnel.thread.join()


def test_one_tunnel_serves_a_site_and_keeps_the_proxy_password_from_it(tunnel):
    assert [tunnel.get(f"https://site.test/{path}") for path in ("%7e", "b")] == [b"x" * 40] * 2
    (connect,) = tunnel.proxy_heads
    assert connect.startswith("CONNECT site.test:443 ") and "Basic bWU6cHc=" in connect
    assert tunnel.site_heads[0] == "GET /%7e HTTP/1.1\r\nHost: site.test\r\n\r\n"


@pytest.mark.parametrize(
    ("url", "kind"),
    [("https://site.test/drip", "deadline"), ("https://other.test/", "certificate")],
)
def test_deadlines_and_certificates_hold_in_a_tunnel(tunnel, url, kind):
    with pytest.raises(PageError) as failure:
        tunnel.get(url)
    assert str(failure.value).startswith(kind)


@pytest.mark.parametrize("verify_tls", [True, False])
def test_an_unknown_authority_is_accepted_only_without_verification(tunnel, verify_tls):
    settings = Settings(proxy=tunnel.proxy_url, verify_tls=verify_tls)
    with closing(HttpFetcher(settings, Guard((), True))) as fetch:
        if verify_tls:
            with pytest.raises(PageError, match="certificate: "):
                fetch(Request("https://site.test/", {}))
        else:
            assert fetch(Request("https://other.test/", {})).status == 200
