import io
import os
import shutil
import signal
import zipfile

import pytest
import trustme

from benchmarks.harness import nginx
from tests.support.command import wait_until
from tests.support.server import fan, links
from tests.support.web import Server


@pytest.fixture
def server(cli):
    return Server(cli, "--max-jobs", 1)


def test_crawl_answers_with_the_sitemap(server, serve):
    site = serve({"/": links("/a", "/gone"), "/a": links("/deep")})
    answer = server("POST", "/crawl", params={"url": site.url, "max-depth": 1}).json()
    assert [(p["url"], p["parent"], p["broken"]) for p in answer["pages"]] == [
        (site.url, None, None),
        (site.url + "a", site.url, None),
        (site.url + "gone", site.url, "404"),
    ]
    assert "status 404" in server("POST", "/crawl", 502, params={"url": site.url + "gone"}).text
    assert "/jobs/{id}/resume" in server("GET", "/openapi.json").json()["paths"]
    assert "POST /crawl" in server("GET", "/docs").text


def test_the_life_of_a_job(cli, server, serve):
    site = serve(fan(60, delay=0.1))
    first, second = (server("POST", "/jobs", 201, json={"url": site.url}).json() for _ in "12")
    assert (first["state"], second["state"]) == ("running", "queued")
    server("GET", f"/jobs/{second['id']}/report", 409)
    server("DELETE", f"/jobs/{second['id']}", 204)
    path = f"/jobs/{first['id']}"
    wait_until(lambda: server.job(first["id"])["counts"].get("done"))
    assert server("POST", path + "/stop").json()["state"] == "stopped"
    server("POST", path + "/resume")
    wait_until(lambda: server.job(first["id"])["state"] == "finished")
    assert max(site.hits.values()) == 1
    assert server("GET", path + "/report?format=csv").text.count("\n") == 62
    cli.write("download.db", server("GET", path + "/database").content)
    assert len(cli.column("state", "download.db")) == 61
    server("DELETE", path, 204)
    assert server("GET", "/jobs").json() == [] == list(cli.folder.glob("crawls/*/"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_a_crawl_survives_a_restart_of_the_server(cli, server, serve, number):
    site = serve(fan(100, delay=0.1))
    id = server("POST", "/jobs", 201, json={"url": site.url}).json()["id"]
    wait_until(lambda: len(site.seen) > 5)
    server.process.send_signal(number)
    server.process.wait()
    assert len(site.seen) < 100
    again = Server(cli)
    wait_until(lambda: again.job(id)["state"] == "finished")
    assert len(site.fetched) == 101 and max(site.hits.values()) == 1


def test_what_a_request_may_not_do(server, serve):
    site = serve()
    for headers in (
        {"Origin": "http://evil.invalid"},
        {"Origin": "null"},
        {"Host": "evil.invalid"},
    ):
        server("POST", "/jobs", 403, json={"url": site.url}, headers=headers)
    for url in ("/etc", " ./x", "file:///etc/passwd", "http://"):
        server("POST", "/crawl", 422, params={"url": url})
    named = {"database": "x", "cookies": "x", "fetcher": "os:system", "order": "os:system"}
    for name, value in (named | {"headers": {"X": "${HOME}"}, "exclude": ["("]}).items():
        server("POST", "/jobs", 422, json={"url": site.url, name: value})
    server("POST", "/jobs", 413, data=b" " * ((1 << 20) + 1))
    assert site.seen == [] == server("GET", "/jobs").json()


def test_a_server_that_others_can_reach(cli, serve):
    assert "token" in cli("serve", "--host", "0.0.0.0", status=2).stderr
    site, server = serve(), Server(cli, "--allow-host", "crawl.test", "--token", "t0ken")
    server("GET", "/jobs", 401, headers={"Authorization": "Bearer wrong"})
    server.session.headers.update({"Authorization": "Bearer t0ken", "Host": "crawl.test"})
    assert "private" in server("POST", "/jobs", 403, json={"url": site.url}).text


def test_behind_a_tls_proxy_below_a_path(cli, serve, tmp_path):
    if not shutil.which("nginx", path=f"{os.defpath}:/usr/sbin"):
        pytest.skip("nginx is not installed")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    pem = tmp_path / "proxy.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    site = serve({"/": "<title>Café</title>"})
    server = Server(cli, "--allow-host", "crawl.test", "--allow-private", "--token", "t0ken")
    directives = f"""ssl_certificate {pem}; ssl_certificate_key {pem}; location /crawler/ {{
        proxy_pass {server.url}/; proxy_set_header Host crawl.test; proxy_buffering off; }}"""
    with nginx(tmp_path, directives, tls=True) as (url, _):
        server.url = url + "crawler"
        server.session.verify = str(tmp_path / "ca.pem")
        assert 'src="static/serve.js"' in server("GET", "/").text
        server("GET", "/static/serve.js")
        server("GET", "/jobs", 401)
        server.session.headers.update({"Authorization": "Bearer t0ken"})
        server(
            "POST", "/crawl", 403, params={"url": site.url}, headers={"Origin": "https://x.test"}
        )
        own = {"Origin": "https://crawl.test"}
        id = server("POST", "/crawl", params={"url": site.url}, headers=own).json()["id"]
        saved = server("GET", f"/jobs/{id}/report?format=csv")
        assert saved.content.startswith(b"\xef\xbb\xbfurl,") and "Café" in saved.content.decode()
        assert f"127.0.0.1_{site.port}-pages.csv" in saved.headers["Content-Disposition"]
        packed = server("GET", f"/jobs/{id}/report?format=markdown").content
        assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == ["index.md"]
