import signal

import pytest
import requests

from tests.support.command import wait_until
from tests.support.server import fan, links


class Server:
    def __init__(self, cli, *flags):
        self.process = cli.start("serve", "--port", 0, *flags)
        self.url = self.process.stderr.readline().split()[1].rstrip("/")
        self.session = requests.Session()
        self.session.trust_env = False

    def __call__(self, method, path, status=200, **options):
        answer = self.session.request(method, self.url + path, timeout=60, **options)
        assert answer.status_code == status, answer.text
        return answer

    def job(self, id):
        return self("GET", f"/jobs/{id}").json()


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


def test_the_page(server, serve, tab):
    from playwright.sync_api import expect

    site = serve(fan(40, delay=0.4) | {"/1": "<title>&lt;b>One</title>" + links("/gone")})
    tab.goto(server.url)
    expect(tab.locator("#jobs")).to_have_text("None yet.")
    tab.get_by_label("URL").fill("ftp://x")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("not an http or https URL")
    tab.get_by_label("URL").fill(site.url)
    tab.get_by_label("Depth").fill("2")
    tab.keyboard.press("Enter")
    wait_until(lambda: tab.wait_for_timeout(20) or len(site.seen) > 3)
    tab.get_by_role("button", name="Stop").click()
    tab.get_by_role("button", name="Resume").click()
    expect(tab.locator("#progress")).to_contain_text("Finished: 42 done", timeout=30_000)
    expect(tab.locator("#tree .count").first).to_have_text("41 · 1 broken")
    tab.get_by_label("Pages under /1", exact=True).click()
    expect(
        tab.locator("#tree li li").filter(has_text="<b>One").locator("small.broken")
    ).to_have_text("broken: 404")
