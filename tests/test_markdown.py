"""Main content as Markdown, in files and in chunks."""

import json
import signal
import sqlite3

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import crawler
from benchmarks.harness import kill
from crawler.analyze.content import main_content
from crawler.analyze.markdown import to_markdown
from crawler.parse.resolver import Resolver
from crawler.parse.tree import Tree
from crawler.report.chunks import chunks_of
from tests.support.command import obey_permissions, wait_until
from tests.support.server import links
from tests.test_traps import prose

WARNING = "Never sail without a chart."


def framed(name, content, year=2026):
    """Nothing in its markup says what is template."""
    menu = links("/", *(f"/p{n}.html" for n in range(12)))
    return f"""<title>{name} | Harbour</title><div class=a><b>Harbour office</b>{menu}</div>
    <div class=b><div class=c>{content}</div>
    <div class=d>On this page <a href="#x">{name}</a></div></div>
    <div class=e>Open all year. Last changed in {year} by {name}.</div>"""


def routes(year=2026):
    pages = {
        f"/p{n}.html": f"<h1>Page {n}</h1><p>{prose(n)}</p><div class=w>{WARNING}</div>"
        f"<h2 id=more>More</h2><p>{prose(-n - 1)}</p>"
        for n in range(12)
    }
    pages["/"] = pages["/index.html"] = "<h1>Home</h1><p>Welcome" + links("/index.html")
    return {path: framed(path.replace("/index.html", "/"), c, year) for path, c in pages.items()}


def read(folder):
    files = {}
    for path in folder.rglob("*.md"):
        _, front, markdown = path.read_text().split("---\n", 2)
        files[str(path.relative_to(folder))] = yaml.safe_load(front) | {"text": markdown.strip()}
    return files


def test_the_template_goes_and_a_shared_warning_stays(cli, serve, database):
    site = serve(routes())
    cli("run", site.url, "--db", database)
    cli("report", "--db", database, "--format", "markdown", "--output", "out")
    files = read(cli.folder / "out")
    assert set(files) == {"index.md", *(f"p{n}.md" for n in range(12))}
    assert (
        files["p3.md"]["text"] == f"# Page 3\n\n{prose(3)}\n\n{WARNING}\n\n## More\n\n{prose(-4)}"
    )
    assert (files["p3.md"]["url"], files["index.md"]["url"]) == (site.url + "p3.html", site.url)
    stored = dict(cli.sql("SELECT url, hash FROM page_markdown"))
    assert files["p3.md"]["hash"] == stored[site.url + "p3.html"]
    index = cli("report", "--db", database, "--format", "llms").stdout
    assert f"- [/p3.html]({site.url}p3.html)" in index
    assert prose(3) in cli("report", "--db", database, "--format", "llms-full").stdout


def test_after_a_refresh_only_what_changed(cli, serve):
    site = serve(routes())
    cli("run", site.url)
    assert "there was none" in cli("report", "-f", "chunks", "--changed", status=1).stderr
    before = list(crawler.load(cli.folder / "crawl.db").chunks())
    site.routes = routes(year=2027)
    site.routes["/p1.html"] = site.routes["/p1.html"].replace(prose(-2), "New words")
    del site.routes["/p2.html"]
    cli("refresh")
    changes = list(map(json.loads, cli("report", "-f", "chunks", "--changed").stdout.splitlines()))
    ids = {(c["url"].removeprefix(site.url), *c["headings"]): c["id"] for c in before}
    assert [(c["id"], c.get("text"), c.get("anchor")) for c in changes] == [
        (ids["p1.html", "Page 1", "More"], "## More\n\nNew words", "more"),
        (ids["p2.html", "Page 2"], None, None),
        (ids["p2.html", "Page 2", "More"], None, None),
    ]
    cli.write("out/p1.md", "My own notes")
    cli("report", "-f", "markdown", "--changed", "-o", "out")
    assert (cli.folder / "out/removed.txt").read_text() == f"{site.url}p2.html\tp2.md\n"
    assert (cli.folder / "out/p1.md").read_text() == "My own notes"
    assert len(list(cli.folder.glob("out/p1~*.md"))) == len(list(cli.folder.glob("out/*.md"))) - 1


def test_a_kill_costs_one_batch_and_a_read_only_file_works(cli):
    for n in range(400):
        cli.write(f"site/{n}.html", f"<h1>{n}</h1>" + f"<p>{prose(n)} <b>and</b>" * 500)
    cli.write("site/index.html", links(*(f"{n}.html" for n in range(400))))
    cli("run", "./site")
    process = cli.start("analyze")
    (done,) = wait_until(lambda: [r for r in cli.sql("SELECT count(*) FROM texts") if r[0]])[0]
    kill(process.pid, signal.SIGKILL)
    cli.finish(process, -signal.SIGKILL)
    with sqlite3.connect(cli.folder / "crawl.db") as db:
        db.execute("UPDATE texts SET text = 'kept'")
    db.close()
    (cli.folder / "crawl.db").chmod(0o444)
    assert "399.html" in cli("search", prose(399), preexec_fn=obey_permissions).stdout
    (cli.folder / "crawl.db").chmod(0o644)
    cli("analyze")
    ((kept, total),) = cli.sql("SELECT sum(text = 'kept'), count(*) FROM page_text")
    assert done <= kept < total == 401


def markdown_of(markup):
    content = main_content(Tree(markup.encode(), "utf-8"), None)
    return to_markdown(content, Resolver("http://a.test/d/"))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<div class=highlight-sh><pre> a\n\n  b</pre></div>", "```sh\n a\n\n  b\n```"),
        ("<table><tr><td><pre>1\n2</pre><td><pre>a\n b</pre></table>", "```\na\n b\n```"),
        ("<table><tr><th>a<th>b<tr><td>1|<td>2</table>", "| a | b |\n| --- | --- |\n| 1\\| | 2 |"),
        ("<a href='../x#y'>x</a> <a href='javascript:go()'>go</a>", "[x](http://a.test/x#y) go"),
        ("&lt;script> snake_case __init__ *", "\\<script> snake_case \\_\\_init\\_\\_ \\*"),
        ("<nav>Menu</nav><p>Some of the text<div class=cookie-box>Agree</div>", "Some of the text"),
        ("<p><template shadowrootmode=open>In</template><template>Out</template>", "In"),
        ("<b>" * 1500 + "deep", None),
        ("<title>T</title><main><p>No body tag</main>", "No body tag"),
        ("", ""),
    ],
)
def test_conversion(markup, expected):
    markdown = markdown_of(markup)[0].strip()
    assert markdown == expected if expected is not None else "deep" in markdown


PIECES = [
    "<h1>A</h1>",
    "<section id=s><h2>B</h2>",
    "<p>" + "word " * 70,
    "<pre># no heading\n\n" + "line\n" * 60 + "</pre>",
    "<table>" + "<tr><td>cell<td>other" * 30 + "</table>",
    "<p>" + "x" * 450,
]


@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_chunks_keep_to_their_size_and_lose_no_word(pieces):
    markdown, sections = markdown_of("".join(pieces))
    chunks = list(chunks_of("http://a.test/", None, markdown, sections, 200))
    text = "".join(chunk["text"] for chunk in chunks)
    assert all(text.count(word) >= markdown.count(word) for word in ("word", "line", "cell", "x"))
    assert all(len(c["text"]) <= 200 and c["text"].count("```") % 2 == 0 for c in chunks)
    assert len({chunk["id"] for chunk in chunks}) == len(chunks)
    assert {heading for chunk in chunks for heading in chunk["headings"]} <= {"A", "B"}
