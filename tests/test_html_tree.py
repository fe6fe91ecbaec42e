"""What is read from a page's tree besides its links."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.config.model import Settings
from crawler.parse.document import Document
from crawler.parse.extract import ExtractingParser
from crawler.parse.forms import read_forms
from crawler.parse.html import parse_html
from crawler.parse.tree import Tree, text_of
from crawler.parse.visible import visible_blocks
from tests.support.server import links

PAGE = "http://a.test/"
AT_ANY_DEPTH = [
    *("<div>", "</div>", "<p>", "<li>", "<b>", "</i>", "<table>", "<td>", "<svg>", "<br>", "<é>"),
    *("<x\0y>", "</html>", "<body>", "<a title='<a>'>", "<!-- <b> -->", "<xmp><b></xmp>", "<"),
]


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
        ("<b>" * 2305 + "<plaintext>a<b>c", "plaintext", ["a<b>c"]),
        # This one is the element at which a cut is due, and it cannot be closed.
        ("<b>" * 2178 + "<plaintext>a<b>c", "plaintext", ["a<b>c"]),
        ("", "count(//p)", ["0"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_extracted_values(markup, selector, expected):
    parser = ExtractingParser({"value": selector})
    assert parser(document(markup)).values == {"value": expected}
    assert parser.values_in(markup.encode(), "utf-8") == {"value": expected}


UNCLOSED_ROWS = [
    "<div class=row><div class=name>@</div>",
    "<font class=row><b class=name>@</b><br>",
    "<table><tr><td class=row><p class=name>@</p>",
    """<div class=row onclick="tip('<b>')"><!-- <p> --><script>"<p>"</script><i class=name>@</i>""",
]


@pytest.mark.parametrize("row", UNCLOSED_ROWS)
def test_a_list_of_unclosed_rows_is_read_to_its_end(row):
    names = [f"n{number}" for number in range(3000)]
    rows = "".join(row.replace("@", name) for name in names)
    selectors = {"names": "main .row > .name", "damage": "//script[. != '\"<p>\"']"}
    values = ExtractingParser(selectors)(document(f"<main>{rows}</main>")).values
    assert values == {"names": names, "damage": []}


@settings(max_examples=40)
@given(st.lists(st.sampled_from(AT_ANY_DEPTH), min_size=1, max_size=6), st.integers(2100, 2700))
def test_no_word_is_lost_at_any_depth(tags, levels):
    markup = "".join(f"<span>{''.join(tags)} w{number} " for number in range(levels))
    words = re.findall(r"w\d+", text_of(Tree(markup.encode(), "utf-8").root))
    assert words == [f"w{number}" for number in range(levels)]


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
