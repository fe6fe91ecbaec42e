"""What is read from a page's tree besides its links."""

import pytest

from crawler.config.model import Settings
from crawler.parse.document import Document
from crawler.parse.extract import ExtractingParser
from crawler.parse.forms import read_forms
from crawler.parse.html import parse_html
from crawler.parse.visible import visible_blocks
from tests.support.server import links

PAGE = "http://a.test/"


def document(markup):
    return Document(PAGE, "text/html; charset=utf-8", iter([markup.encode()]), Settings())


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
        ("<o:p @click=x {a}=1 a\"b=2>a b<x'y>c", "//*[name()='o:p']", ["a b c"]),
        ("<div>" * 2000 + "<p>deep", "p", ["deep"]),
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
