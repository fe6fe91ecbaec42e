"""How connections are made, kept and closed: HTTP/2, SOCKS, several addresses, and limits."""

import os
import select
import socket
import socketserver
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from crawler.config.model import Settings
from crawler.errors import PageError, Refused
from crawler.fetch.base import Request
from crawler.fetch.guard import Guard
from crawler.fetch.http import HttpFetcher
from tests.support.command import wait_until


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def fetcher(cleanup):
    def make(allow_private=True, **settings):
        fetch = HttpFetcher(Settings(**settings), Guard((), allow_private))
        return cleanup.enter_context(closing(fetch))

    return make


@pytest.fixture
def listen(cleanup):
    """Starts a server that calls a function with each connection. Returns its port."""

    def start(handle):
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda sock, *_: handle(sock))
        server.daemon_threads = True
        cleanup.enter_context(server)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        cleanup.callback(server.shutdown)
        return server.server_address[1]

    return start


@pytest.fixture
def names(monkeypatch):
    """The addresses of made-up host names. No other name is found."""
    known = {"127.0.0.1": ["127.0.0.1"]}
    real = socket.getaddrinfo

    def look_up(name, *arguments, **options):
        if name not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [entry for each in known[name] for entry in real(each, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


def get(fetch, url):
    with closing(fetch(Request(url, {}))) as response:
        return b"".join(response.chunks)


class Http2Site:
    """Speaks only HTTP/2, and answers with the target. After /silent, a connection is dead."""

    def __init__(self, folder):
        authority = trustme.CA()
        self.ca_bundle = str(folder / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_bundle)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.set_alpn_protocols(["h2"])
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.connections = 0

    def __call__(self, plain):
        self.connections += 1
        protocol = H2Connection(H2Configuration(client_side=False))
        protocol.initiate_connection()
        is_dead = False
        with self.tls.wrap_socket(plain, server_side=True) as sock:
            while data := sock.recv(65536):
                for event in protocol.receive_data(data):
                    if isinstance(event, RequestReceived):
                        target = dict(event.headers)[b":path"]
                        is_dead = is_dead or target == b"/silent"
                        head = [(":status", "200"), ("x-a", "1"), ("x-a", "2")]
                        protocol.send_headers(event.stream_id, head)
                        protocol.send_data(event.stream_id, target, end_stream=True)
                if not is_dead:
                    sock.sendall(protocol.data_to_send())


def test_http2_keeps_targets_headers_and_its_connection(fetcher, listen, tmp_path):
    site = Http2Site(tmp_path)
    origin = f"https://127.0.0.1:{listen(site)}"
    fetch = fetcher(ca_bundle=site.ca_bundle)
    assert get(fetch, origin + "/%7e%2C/../[]?") == b"/%7e%2C/../[]?"
    assert fetch(Request(origin + "/", {})).header_lines == [("x-a", "1"), ("x-a", "2")]
    assert site.connections == 1


def test_an_http2_connection_that_went_silent_is_not_used_again(fetcher, listen, tmp_path):
    site = Http2Site(tmp_path)
    origin = f"https://127.0.0.1:{listen(site)}"
    fetch = fetcher(ca_bundle=site.ca_bundle, timeout=0.5)
    with pytest.raises(PageError, match="timeout"):
        get(fetch, origin + "/silent")
    assert (get(fetch, origin + "/a"), site.connections) == (b"/a", 2)


class Socks5Proxy:
    """Wants a password, notes where it is asked to go, and always goes to one site."""

    BY_NAME = 3

    def __init__(self, site_port):
        self.site_port = site_port
        self.logins = []
        self.destinations = []

    def __call__(self, client):
        def read(size):
            return client.recv(size, socket.MSG_WAITALL)

        def read_counted():
            return read(read(1)[0])

        read(1)
        read_counted()
        client.sendall(b"\x05\x02")
        read(1)
        self.logins.append((read_counted(), read_counted()))
        client.sendall(b"\x01\x00")
        if read(4)[-1] == self.BY_NAME:
            self.destinations.append(read_counted().decode())
        else:
            self.destinations.append(socket.inet_ntoa(read(4)))
        read(2)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.site_port)) as site:
            other_end = {client: site, site: client}
            while True:
                readable, _, _ = select.select([client, site], [], [])
                data = readable[0].recv(65536)
                if not data:
                    return
                other_end[readable[0]].sendall(data)


@pytest.mark.parametrize(("scheme", "asked"), [("socks5h", "a.test"), ("socks5", "127.0.0.2")])
def test_a_socks_proxy(fetcher, listen, serve, names, scheme, asked):
    names.update({"a.test": ["127.0.0.2"], "proxy.test": ["127.0.0.1"]})
    proxy = Socks5Proxy(serve({"/%7e": "hi"}).port)
    fetch = fetcher(proxy=f"{scheme}://me:p%40ss@proxy.test:{listen(proxy)}")
    assert get(fetch, "http://a.test/%7e") == b"hi"
    assert (proxy.logins, proxy.destinations) == ([(b"me", b"p@ss")], [asked])


@pytest.mark.parametrize(("scheme", "host"), [("socks5h", "127.0.0.2"), ("socks5", "inner.test")])
def test_the_guard_holds_through_a_socks_proxy(fetcher, listen, serve, names, scheme, host):
    names["inner.test"] = ["127.0.0.2"]
    proxy = Socks5Proxy(serve().port)
    fetch = fetcher(allow_private=False, proxy=f"{scheme}://me:pw@127.0.0.1:{listen(proxy)}")
    with pytest.raises(Refused):
        get(fetch, f"http://{host}/")
    assert proxy.logins == []


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
@pytest.mark.parametrize("trouble", ["down", "refuses", "unknown"])
def test_a_failing_proxy_is_blamed_without_its_password(
    fetcher, listen, serve, names, scheme, trouble
):
    def refuse(sock):
        sock.recv(4096)
        sock.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")

    stopped = serve()
    address = {
        "down": f"127.0.0.1:{stopped.port}",
        "refuses": f"127.0.0.1:{listen(refuse)}",
        "unknown": "proxy.test",
    }
    stopped.stop()
    with pytest.raises(PageError) as failure:
        get(fetcher(proxy=f"{scheme}://me:hunter2@{address[trouble]}"), "https://a.test/")
    assert failure.value.kind == "proxy"
    assert "hunter2" not in str(failure.value)


def test_the_environment_gives_no_login_and_no_proxy_is_kept(fetcher, serve, monkeypatch, tmp_path):
    site = serve({"/": "direct"})
    proxy = serve(otherwise={"body": "proxied"})
    (tmp_path / ".netrc").write_text("default login me password pw\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("http_proxy", proxy.origin)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert get(fetcher(), site.url) == b"direct"
    assert "Authorization" not in site.seen[0].headers
    assert get(fetcher(proxy=proxy.origin), site.url) == b"proxied"


def test_the_next_address_is_tried_if_one_refuses(fetcher, serve, names):
    names["a.test"] = ["::1", "127.0.0.2", "127.0.0.1"]
    assert get(fetcher(), f"http://a.test:{serve({'/': 'hi'}).port}/") == b"hi"


@pytest.mark.parametrize("host", ["[::1]", "six.test"])
def test_an_ipv6_address(fetcher, names, host):
    names.update({"::1": ["::1"], "six.test": ["::1"]})
    try:
        listener = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6")
    with listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(5)
        body = thread.submit(get, fetcher(), f"http://{host}:{listener.getsockname()[1]}/")
        sock, _ = listener.accept()
        with sock:
            sock.recv(4096)
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nhi")
        assert body.result() == b"hi"


def test_a_name_is_looked_up_again_after_a_failure(fetcher, serve, names):
    fetch = fetcher()
    url = f"http://a.test.:{serve({'/': 'hi'}).port}/"
    with pytest.raises(PageError, match="dns: Name or service not known"):
        get(fetch, url)
    names["a.test."] = ["127.0.0.2"]
    with pytest.raises(PageError, match="connect: Connection refused"):
        get(fetch, url)
    names["a.test."] = ["127.0.0.1"]
    assert get(fetch, url) == b"hi"


def test_a_host_that_takes_no_connection_is_unreachable(fetcher):
    # Once its queue is full, a listener that never accepts drops further attempts.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address), pytest.raises(PageError) as failure:
            get(fetcher(timeout=0.3), f"http://127.0.0.1:{address[1]}/")
    assert str(failure.value) == "connect: timed out"


@pytest.mark.parametrize(("answer", "kind"), [(b"", "timeout"), (b"HTTP/1.1 400 No\r\n", "tls")])
def test_a_handshake_that_fails(fetcher, listen, answer, kind):
    def handle(sock):
        while sock.recv(4096):
            sock.sendall(answer)

    with pytest.raises(PageError) as failure:
        get(fetcher(timeout=0.3), f"https://127.0.0.1:{listen(handle)}/")
    assert failure.value.kind == kind


def test_connections_are_reused_and_bounded_over_many_hosts(fetcher, serve, names):
    site = serve({"/": "hi"})

    def still_open():
        return [sock for sock in list(site.sockets) if sock.fileno() >= 0]

    fetch = fetcher(max_connections=4, workers=1)
    hosts = [f"h{number}.test" for number in range(200)]
    names.update(dict.fromkeys(hosts, ("127.0.0.1",)))
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(get, [fetch] * 100, [site.url] * 100)) == {b"hi"}
        assert len(site.sockets) <= 4
        urls = [f"http://{host}:{site.port}/" for host in hosts]
        assert set(threads.map(get, [fetch] * len(urls), urls)) == {b"hi"}
    wait_until(lambda: len(still_open()) <= 4 + 64, seconds=5)


def test_close_leaves_nothing_open_and_the_fetcher_works_again(fetcher):
    def in_use():
        return set(threading.enumerate()), set(os.listdir("/dev/fd"))  # noqa: PTH208

    fetch = fetcher(timeout=0.1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threads_before, files_before = in_use()
        for _ in range(2):
            with pytest.raises(PageError, match="timeout"):
                get(fetch, f"http://127.0.0.1:{listener.getsockname()[1]}/")
            fetch.close()
            threads, files = in_use()
            assert threads <= threads_before
            assert len(files) <= len(files_before)
