"""Copies of sites that have modules, lazy images, sprites and computed URLs."""

import pytest
import requests

from crawler.parse.scripts import script_urls
from tests.support.server import links, typed

DRAWING = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">{}</svg>'
SVG = typed("image/svg+xml", DRAWING.format(""))


def script(code):
    return typed("text/javascript", code)


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import a, {b} from './a.js'; import '/b.js'; import c from 'bare'", ["./a.js", "/b.js"]),
        ('/* é */ export * from "../a.js"; export {x} from"./b.js"', ["../a.js", "./b.js"]),
        ("import(`./a.js`); import(`./${x}.js`); import('./' + x); import(x)", ["./a.js"]),
        ("new Worker(new URL('w.js', import.meta.url)); new URL('no', base)", ["w.js"]),
        ("// import './no.js'\n'import \"./no.js\"'; /import '.\\/no'/; a.import('./no')", []),
    ],
)
def test_the_urls_in_a_script(code, found):
    assert [code[span.start : span.end] for span in script_urls(code)] == found


def hotlink_protected(handler):
    return (
        SVG if handler.headers["Referer"] == handler.server.site.url + "app/" else {"status": 403}
    )


PAGE = """<script type=importmap>{"imports": {"word": "/lib/word.js?v=2"}}</script>
<link rel=manifest href=/site.webmanifest><script type=module src=/js/main.js></script>
<script type=module>import {word} from "word"; window.inline = word</script>
<img data-lazy-src=/img/a.svg><img data-original=/img/b.svg><p data-bg="url(/img/c.svg)">
<table background=/img/d.svg></table><iframe data-src=frame></iframe><img src=/img/outer.svg>
<svg><use href=/img/sprite.svg#a /></svg><img src="{other}/far.svg">"""
ROUTES = {
    "/app/": PAGE,
    "/app/frame": "Frame",
    "/lib/word.js?v=2": script('export const word = "é"'),
    "/js/main.js": script("export * from '/js/part.js'; window.late = await import('/js/late.js')"),
    "/js/part.js": script("window.part = 1"),
    "/js/late.js": script("export default 2"),
    "/site.webmanifest": typed("text/plain", '{"icons": [{"src": "\\/img\\/icon.svg"}]}'),
    "/img/outer.svg": typed("image/svg+xml", DRAWING.format('<image href="/img/inner.svg"/>')),
    "/img/a.svg": hotlink_protected,
    **{f"/img/{name}.svg": SVG for name in ("b", "c", "d", "icon", "inner", "sprite")},
}


def browse(cli, tab):
    """Opens the served copy. Returns its URL, and the list of the requests that fail."""
    url = cli.start("browse", "copy", "--port", 0).stderr.readline().split()[1]
    failed = []
    tab.on("response", lambda answer: answer.status >= 400 and failed.append(answer.url))
    tab.goto(url)
    return url, failed


def test_modules_and_all_that_files_name_are_saved_and_converted(cli, serve, tab):
    other = serve({"/far.svg": SVG})
    site = serve(ROUTES)
    site.other = other.origin
    summary = cli("mirror", site.url + "app/", "copy", "--external-assets").stderr
    assert "crawler browse copy" in summary and "Missing" not in summary
    assert site.fetched == set(ROUTES) and other.seen[-1].headers["Referer"] == site.url
    site.stop()
    other.stop()
    home = cli.folder / "copy" / f"127.0.0.1_{site.port}"
    assert "'./part.js'" in (home / "js/main.js").read_text()
    assert 'href="inner.svg"' in (home / "img/outer.svg").read_text()
    assert '"./img/icon.svg"' in next(home.glob("site.*")).read_text()

    url, failed = browse(cli, tab)
    tab.wait_for_function("window.late")
    assert tab.evaluate("[inline, part, late.default]") == ["é", 1, 2]
    assert [each for each in failed if "favicon" not in each] == []
    session = requests.Session()
    session.trust_env = False
    assert session.get(url.replace("/app/", "/crawl.db")).status_code == 404
    assert session.get(url, headers={"Host": "evil.invalid"}).status_code == 403


def test_with_render_the_copy_has_what_scripts_compute(cli, serve, tab):
    page = f"""<p>{"Some text of its own. " * 9}<script>
    fetch("/da" + "ta?n=1").then((r) => r.text())
    .then((name) => document.body.insertAdjacentHTML("beforeend", `<img src=/${{name}}.svg>`));
    fetch("/lost")</script><script src=/a.js></script>"""
    files = {"/data?n=1": typed("text/plain", "sea"), "/sea.svg": SVG, "/a.js": script("")}
    site = serve({"/": page + links("/"), **files})
    advice = "refresh --render --db copy/crawl.db"
    assert f"To save those too: crawler {advice}" in cli("mirror", site.url, "copy").stderr
    summary = cli(*advice.split()).stderr
    assert "--render" not in summary
    assert f"Missing (1):\n  {site.url}lost  [404]" in summary
    site.stop()
    browse(cli, tab)
    tab.wait_for_function("document.images[0]?.naturalWidth === 7")
    assert tab.locator("img").count() == 1
