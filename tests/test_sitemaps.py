import gzip

import pytest

from crawler.config.model import Settings
from crawler.errors import PageError
from crawler.parse.document import Document
from crawler.parse.sitemap import parse_sitemap
from tests.support.server import typed

SITE = "http://a.test/"


def listed(body, piece=7):
    body = body.encode() if isinstance(body, str) else body
    chunks = iter([body[start : start + piece] for start in range(0, len(body), piece)])
    parsed = parse_sitemap(Document(SITE + "map", "", chunks, Settings()))
    return [link.url.removeprefix(SITE) for link in parsed.links]


def urlset(*targets):
    return f"<urlset>{''.join(f'<url><loc>{SITE}{t}</loc></url>' for t in targets)}</urlset>"


@pytest.mark.parametrize("fault", ["?a&b=2", "?a&copy=1", "?&", "\x01", "?a&#38;b"])
def test_one_entry_does_not_spoil_the_next(fault):
    first, *rest = listed(urlset(fault, "?a=1&amp;b=2", "it&apos;s"))
    assert rest == ["?a=1&b=2", "it's"]
    assert first == fault.replace("#38;", "") or fault == "\x01"


FEEDS = {
    "rss": f"""<rss xmlns:atom="a"><channel><link>{SITE}</link>
        <item><atom:link href="x"/><link><![CDATA[{SITE}?a&b]]></link></item></channel></rss>""",
    "rdf": f'<rdf:RDF xmlns:rdf="r" xmlns="s"><item><link>{SITE}?a&amp;b</link></item></rdf:RDF>',
    "atom": """<feed xmlns="http://www.w3.org/2005/Atom"><link href="self"/>
        <entry><link rel="edit" href="edit"/><link href="/?a&amp;b"/></entry></feed>""",
    "utf-16": urlset("?a&amp;b").encode("utf-16"),
}


@pytest.mark.parametrize("name", FEEDS)
def test_other_formats(name):
    assert listed(FEEDS[name]) == ["?a&b"]


def test_every_gzip_member_is_read_and_a_cut_one_is_an_error():
    text = urlset("a", "b").encode()
    packed = gzip.compress(text[:50]) + gzip.compress(text[50:])
    assert listed(packed) == listed(packed + b"\n") == ["a", "b"]
    with pytest.raises(PageError):
        listed(packed[:-12])


def test_a_feed_in_robots_txt_is_a_sitemap(cli, serve):
    feed = "<rss><channel><item><link>{origin}/post</link></item></channel></rss>"
    routes = {"/robots.txt": "Sitemap: /feed", "/feed": typed("text/html", feed), "/": ""}
    site = serve(routes)
    cli("run", site.url, "--sitemaps")
    assert site.fetched == {"/", "/feed", "/post"}
