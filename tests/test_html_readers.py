"""The stream and the rewriter read a page as the tree does."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.config.model import Settings
from crawler.parse.document import Document
from crawler.parse.html import parse_html
from crawler.parse.markup import base_hrefs, rewrite_html
from crawler.parse.resolver import Resolver, base_url
from crawler.parse.stream import parse_stream
from tests.support.server import typed

SETTINGS = Settings()
PAGE = "http://a.test/dir/page"
XHTML = '<html xmlns="http://www.w3.org/1999/xhtml">'

# In these, each @ becomes a number of its own, so that no link can stand in for a lost one.
LINKS = [
    '<a href="l@">',
    "<A HREF=l@#z rel=nofollow>",
    "<a\nhref = 'l@' href=second@>",
    '<a title="a > b"href="l@"/>',
    "<a href=l@/>",
    '<a/href="l@">',
    '<a ="x href=l@ y">',
    '<a href="l@?a=1&amp;b=2&copy=3&copy;&#x41;&#66c&amp_&ampx&nothing;">',
    '<a href=" l@\0é\t">',
    '<a href="l@" style="background:url(s@)">',
    "<a href>",
    "<a name=n@>",
    '<a href="act@" data-method=delete>',
    "<a href=act@ onclick='return confirm(1)'>",
    "<a xlink:href=l@>",
    "<link rel=canonical href=l@>",
    "<link rel=alternate hreflang=de href=l@>",
    "</a>",
    "<area href=l@ alt=map>",
]
ASSETS = [
    "<img src='i@?a&amp;b' srcset='j@ 2x, k@,1 3x' alt=picture>",
    "<img data-src=i@ />",
    "<video poster=i@><source src=j@></video>",
    "<object data=o@>",
    "</object>",
    "<link rel=stylesheet href=s@>",
    "<input type=image src=i@>",
    "<div data-bg=i@.png BACKGROUND=j@.png><p data-bg='url(k@)'><b data-bg=dark>",
    "<meta property=og:image content=i@>",
    '<i STYLE = "background:URL(v@)">',
    '<span style="background:url&#40;&quot;v@&quot;)"/>',
    '<meta name=x style="background:url(m@)">',
]
PAGE_FACTS = [
    "<base href=/base/>",
    "<meta name=robots content=noindex>",
    "<meta http-equiv=Refresh content='0;url=r@'>",
    "<noscript><img src=i@><meta http-equiv=refresh content='0;url=r@'></noscript>",
]
TEXT = [
    "text ",
    "&lt;a href=no@&gt; &amp",
    "1 < 2 <3 <> ",
    "<!-- <a href=no@> -->",
    "<!-- <script/> --!>",
    "<!-->",
    "<!--->",
    "<!DOCTYPE html>",
    "<?php <a href=no@> ?>",
    "<!bogus <a href=no@>",
    "</ <a href=no@>",
    "</>",
    "<![CDATA[ > <a href=c@> ]]>",
    "</x title='> <a href=no@>'>",
    "<p title='<a href=no@>'>",
]
RAW_TEXT = [
    "<title>T &amp; <a href=no@></title>",
    "<textarea><a href=no@></TEXTAREA >",
    "<script>'<a href=no@>'</script>",
    "<script><!-- <script> </script> <a href=no@> --></script>",
    "<script><!-- </script>",
    "<script><!--><script></script>",
    "<style>p{background:url(u@)}</style>",
    "<iframe src=f@><a href=no@></iframe>",
    """<iframe srcdoc='<a href="l@">x</a><style>p{fill:url(u@)}</style>'></iframe>""",
    """<iframe srcdoc="<iframe srcdoc='<img src=i@?a&amp;amp;amp;b>'>"></iframe>""",
    "<script type=module>/* é */ import './m@.js'; import 'bare'</script>",
    """<script type=importmap>{"imports": {"a": "/m@.js"}}</script>""",
    "<xmp><a href=no@></xmp>",
    "<noembed><a href=no@></noembed>",
    "<noframes><a href=no@></noframes>",
]
UNFINISHED = [
    '<script src="s@" />',
    "<script src=s@/>",
    "<script>",
    "</script>",
    "</scripts>",
    "<title/>",
    "</title>",
    "<style/>",
    "</style>",
    "<textarea/>",
    "</textarea>",
    '<iframe src="f@"/>',
    "</iframe>",
    "<plaintext>",
    "<!--",
    "-->",
    '<p title="',
]
NESTING = [
    "<b>",
    "</b>",
    "<p id=i@>",
    "</p>",
    "<div>",
    "<div/>",
    "</div>",
    "<br/>",
    "<li>",
    "<h1>",
    "<head>",
    "</head>",
    "<body>",
    "</body></html>",
    "<select><option>",
    "</select>",
    "<table><tr><td>",
    "<table>",
    "</table>",
]
WHOLE_PARTS = [
    "<template><a href=t@><div><base href=/t/></template>",
    "<template><template shadowrootmode=open><a href=t@></template></TEMPLATE>",
    "<div><template shadowrootmode=open><a href=l@>in</a></template></div>",
    "<svg><title>icon</title><a href=l@>in</a><use xlink:href='u@#x'/></svg>",
    "<svg><title/><script href=x /><style/><image href=i@ /></svg>",
    "<svg/>",
    "<svg><style><![CDATA[ g>g{fill:url(u@)} ]]></style><![CDATA[ > <a href=no@> ]]></svg>",
    "<svg><style>g{fill:url(&quot;u@&quot;)}</style></svg>",
    "<svg><title><a href=l@>in</a></title></svg>",
    "<svg><foreignObject><script><a href=no@></script><img src=i@></foreignObject></svg>",
    "<svg><g><p>out</p>",
    "<math><mi><xmp><a href=no@></xmp></mi><xmp><a href=l@></a></xmp></math>",
    "<math><annotation-xml encoding=text/html><xmp><a href=no@></xmp></annotation-xml></math>",
]
# A browser drops or moves these, depending on where they stand.
MISPLACED = [
    "<frame src=f@>",
    "<tr id=i@>",
    "<td style='background:url(u@)'>",
    "</td>",
    "<body id=i@ style='background:url(u@)'>",
    "<form id=i@>",
    "<image src=i@ href=j@>",
    "<noscript>",
    "</noscript>",
    "<template>",
    "<template/>",
    "<template shadowrootmode=closed>",
    "</template>",
]
OPEN_DRAWINGS = ["<svg>", "</svg>", "<math>", "</math>", "<desc>", "</desc>", "<mi>", "<g>"]

# After a drawing that was left open, a script may be read as markup, and its "<!--" as a comment.
CLOSED_RAW_TEXT = [piece for piece in RAW_TEXT if "<!--" not in piece]

ORDINARY = LINKS + ASSETS + PAGE_FACTS + TEXT + RAW_TEXT + NESTING + WHOLE_PARTS
many_examples = settings(max_examples=400)


def pages(pieces):
    def join(start, chosen):
        return start + "".join(piece.replace("@", str(n)) for n, piece in enumerate(chosen))

    starts = st.sampled_from(["", "<!DOCTYPE html><body>", XHTML])
    return st.builds(join, starts, st.lists(st.sampled_from(pieces), min_size=2, max_size=14))


def document(markup):
    return Document(PAGE, "text/html; charset=utf-8", iter([markup.encode()]), SETTINGS, True)


def by_tree(markup):
    return parse_html(document(markup))


def by_stream(markup):
    page = document(markup)
    return parse_stream(page, page.chunks, "utf-8")


def by_rewriter(markup):
    hrefs = []
    rewritten = rewrite_html(markup, lambda href, _: hrefs.append(href))
    assert rewritten == markup or "<base" in markup
    resolver = Resolver(base_url(PAGE, base_hrefs(markup)))
    return {resolver(href)[0] for href in hrefs} - {None}


def urls(parsed):
    return {link.url for link in parsed.links}


def edges(parsed):
    """Without their texts, which depend on how misnested tags are mended."""
    return {link._replace(text=None) for link in parsed.links}


def facts(parsed):
    """A table can move what is misplaced in it, so the order is left out."""
    letters = sorted("".join(parsed.text.split()))
    return replace(parsed, links=edges(parsed), anchors=set(parsed.anchors), text=letters)


@many_examples
@given(pages(ORDINARY))
def test_the_stream_finds_what_the_tree_does(markup):
    assert facts(by_stream(markup)) == facts(by_tree(markup))


@many_examples
@given(pages(ORDINARY + UNFINISHED * 2))
def test_the_stream_finds_the_same_links_among_unfinished_tags(markup):
    assert urls(by_stream(markup)) == urls(by_tree(markup))


@many_examples
@given(pages(ORDINARY + UNFINISHED * 2))
def test_the_rewriter_finds_what_the_tree_does_and_what_templates_hold(markup):
    def outside_templates(found):
        return {url for url in found if not url.rpartition("/")[2].startswith("t")}

    assert outside_templates(by_rewriter(markup)) == outside_templates(urls(by_tree(markup)))


@many_examples
@given(pages(LINKS + ASSETS + TEXT + RAW_TEXT + NESTING + WHOLE_PARTS + MISPLACED * 3))
def test_no_reader_loses_a_link_among_misplaced_tags(markup):
    in_tree = urls(by_tree(markup))
    assert urls(by_stream(markup)) >= in_tree
    assert by_rewriter(markup) >= in_tree


@given(pages(LINKS + RAW_TEXT + NESTING + ["<frameset>", "<frame src=f@>", "</frameset>"] * 9))
def test_no_reader_loses_a_frame(markup):
    in_tree = urls(by_tree(markup))
    assert urls(by_stream(markup)) >= in_tree
    assert by_rewriter(markup) >= in_tree


@many_examples
@given(pages(LINKS + NESTING + CLOSED_RAW_TEXT + OPEN_DRAWINGS * 3))
def test_no_reader_loses_a_link_in_a_drawing_that_is_left_open(markup):
    def real_links(found):
        return {url for url in found if "/l" in url}

    in_tree = real_links(urls(by_tree(markup)))
    assert real_links(urls(by_stream(markup))) >= in_tree
    assert real_links(by_rewriter(markup)) >= in_tree


@many_examples
@given(pages(ORDINARY + UNFINISHED + MISPLACED))
def test_rewriting_moves_every_link_and_changes_no_text(markup):
    before = by_tree(markup)
    after = by_tree(rewrite_html(markup, lambda href, _: "/new/a&b"))
    assert urls(after) == {"http://a.test/new/a&b" for _ in before.links}
    assert after.anchors == before.anchors


def names(found):
    return {url.rpartition("/")[2] for url in found}


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<script src="a.js" /><a href="b">', {"a.js", "b"}),
        ('<script src="a.js" /><a href="b"></script><a href="c">', {"a.js", "b", "c"}),
        (XHTML + '<title/><script src="a.js" /><a href="b">', {"a.js", "b"}),
        (XHTML + "<script>'<script/><a href=a>'</script><a href=b>", {"b"}),
        ("<svg><script/><title/><a href=a></svg><a href=b>", {"a", "b"}),
        ("<svg><title>unclosed</svg><a href=a>", {"a"}),
        ("<script><!--<script></script><a href=a></script><a href=b>", {"b"}),
        ("<p><template shadowrootmode=open><a href=a></template>", {"a"}),
        ("<noscript><img src=a></noscript><select><option><img src=b>", {"a", "b"}),
        ("<a href=a><plaintext></plaintext><a href=b>", {"a"}),
        ("<image src=a><a href=b", {"a"}),
    ],
)
def test_every_reader_finds(markup, expected):
    assert names(urls(by_tree(markup))) == expected
    assert names(urls(by_stream(markup))) == expected
    assert names(by_rewriter(markup)) == expected


def test_the_stream_gives_links_their_texts():
    markup = "<a href=a> one <b>&amp; two</b></a> no <a href=b><img src=i></a><a href=b>3<a href=c>"
    for parsed in (by_tree(markup), by_stream(markup)):
        assert [link.text for link in parsed.links] == ["one & two", "3", None, None]


@pytest.mark.parametrize("padding", range(16_360, 16_390, 3))
def test_the_stream_reads_across_its_pieces(padding):
    markup = "x" * padding + "<svg><![CDATA[><a href=no>]]></svg><script><a href=no></script>"
    assert names(urls(by_stream(markup + "<a href=yes>"))) == {"yes"}


def test_a_copy_has_no_unconverted_link_after_a_self_closed_script(cli, serve):
    page = '<script src="/a.js" /><a href="/b.html">B</a>'
    site = serve({"/": page, "/a.js": typed("text/javascript", ""), "/b.html": "B"})
    cli("mirror", site.url, "copy")
    copy = cli.folder / "copy" / f"127.0.0.1_{site.port}"
    assert site.fetched == {"/", "/a.js", "/b.html"}
    assert (copy / "index.html").read_text() == '<script src="a.js" /><a href="b.html">B</a>'
