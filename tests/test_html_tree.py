"""What is read from a page's tree besides its links, and what a hostile page may cost."""

import resource
import time

import pytest

from crawler.config.model import Settings
from crawler.errors import Refused
from crawler.parse.document import Document
from crawler.parse.extract import ExtractingParser
from crawler.parse.forms import read_forms
from crawler.parse.html import parse_html
from crawler.parse.visible import visible_blocks
from tests.support.server import links

PAGE = "http://a.test/"


def document(markup, **limits):
    return Document(PAGE, "text/html; charset=utf-8", iter([markup.encode()]), Settings(**limits))


@pytest.mark.parametrize(
    ("markup", "selector", "expected"),
    [
        ("<p>in</p></body></html><p>after", "p", ["in", "after"]),
        ("<table><tr><td>1<td>2</table>", "table > tr > td", ["1", "2"]),
        ("<table><tr><td>1</table><table><tbody><tr><td>2</table>", "table > tr", ["1"]),
        ("<table><tbody><tr><td>1</table>", "//table/tbody/tr", ["1"]),
        ("<p>a<!-- no -->b<b>c</b>d", "//p/text()", ["ab", "d"]),
        ("<template><p>kept</p></template>", "template p", ["kept"]),
        ("<div><template shadowrootmode=open><p>shadow</template></div>", "div p", ["shadow"]),
        ("<svg viewBox='0 1'><clipPath id=c /></svg>", "svg::attr(viewbox)", ["0 1"]),
        ("<input checked>", "input::attr(checked)", ["checked"]),
        ("<o:p @click=x {a}=1 a\"b=2>a\x01b<x'y>c", "//*[name()='o:p']", ["a bc"]),
        ("<div>" * 3000 + "<p>deep", "p", ["deep"]),
        ("", "count(//p)", ["0"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_extracted_values(markup, selector, expected):
    parser = ExtractingParser({"value": selector})
    assert parser(document(markup)).values == {"value": expected}
    assert parser.values_in(markup.encode(), "utf-8") == {"value": expected}


def test_visible_blocks():
    page = b"""<title>no</title><h1>One <b>bl</b>ock<script>no</script>.</h1><style>no</style>
    <template>no</template>two<br>three</html>, <!-- no -->too"""
    assert visible_blocks(page, None) == ["One block.", "two", "three, too"]


@pytest.mark.parametrize(
    "markup",
    [
        "<form method=post action=in><input name=u value=1><input name=p></form>",
        "<table><form method=post action=in><tr><td><input name=u value=1><td><input name=p>",
        "<table><form method=post action=in><input name=u value=1><tr><td><input name=p></form>",
    ],
)
def test_a_form_owns_its_fields(markup):
    (form,) = read_forms(PAGE, "text/html", markup.encode())
    assert (form.action, form.method) == (PAGE + "in", "POST")
    assert (form.names, form.values) == ({"u", "p"}, [("u", "1")])


@pytest.mark.parametrize(("beside", "expected"), [("", "page"), ("word " * 200, "box")])
def test_a_login_form_is_the_page_or_a_box_on_it(beside, expected):
    menu = links(*"abcdefgh")
    markup = f"{menu}<main><h1>Hello</h1>{beside}<form><input type=PASSWORD></form></main>"
    assert parse_html(document(markup)).login_form == expected


def numbered(piece, count):
    return "".join(piece.replace("@", str(n)) for n in range(count))


# Each would take lexbor minutes, or gigabytes.
HOSTILE = {
    "deep": "<div>" * 300_000,
    "attributes": "<p " + numbered("a@ ", 200_000) + ">",
    "formatting": "<p>" + numbered("<b a=@>", 2000) + "<p>x" * 5000,
    "large formatting": f"<p><i title='{'x' * 60_000}'>" + "<p>x" * 20_000,
    "heavy link": "<p><a " + numbered("a@ ", 3000) + ">" + "<p>x" * 2500,
    "growing text": "<table>" + ("x" * 100 + "<tr a=b>") * 15_000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_page_too_costly_for_a_tree_still_gives_its_links(name):
    markup = HOSTILE[name] + "<a href=after>"
    started = time.thread_time()
    parsed = parse_html(document(markup, max_parse_time=4))
    assert [link.url for link in parsed.links] == [PAGE + "after"]
    with pytest.raises(Refused, match="to build its tree"):
        ExtractingParser({"text": "p"})(document(markup, max_parse_time=1))
    assert time.thread_time() - started < 4


def test_links_within_links_end_at_the_time_limit():
    markup = numbered("<a href=@><object>", 60_000)
    with pytest.raises(Refused) as refusal:
        parse_html(document(markup, max_parse_time=0.5))
    assert refusal.value.reason == "max_parse_time"


def test_a_large_ordinary_page_gets_its_tree():
    values = ExtractingParser({"count": "count(//p)"})(document("<p>some text</p>" * 30_000)).values
    assert values == {"count": ["30000"]}


def test_extraction_holds_under_a_memory_cap(cli, serve):
    pages = {"/formatting": HOSTILE["formatting"], "/text": HOSTILE["growing text"]}
    site = serve(pages | {"/": "<h1>Start</h1>" + links(*pages)})

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))

    cli("run", site.url, "--extract", "heading: h1", preexec_fn=cap_memory)
    assert cli.column("coalesce(reason, state)") == {
        "/": "done",
        "/formatting": "max_parse_time",
        "/text": "max_parse_time",
    }
    assert cli.sql("SELECT value FROM extracted") == [("Start",)]
