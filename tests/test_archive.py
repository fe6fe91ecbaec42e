"""WARC and WACZ files hold each answer as the site sent it. `make replay` plays them in pywb."""

import hashlib
import io
import json
import random
import zipfile

import pytest
from warcio import ArchiveIterator

from tests.support.server import links, redirect, typed

LARGE = random.Random(1).randbytes(2_500_000)
BODIES = {
    "/": (
        "<title>Café</title><img src=/a.bin><script type=module src=/a.js></script>"
        + links("/old", "/gone")
    ).encode(),
    "/a.bin": LARGE,
    "/a.js": b"import './b.js'",
    "/b.js": b"",
    "/gone": b"Not here",
    "/old": b"",
}
ROUTES = {
    "/": {
        "body": BODIES["/"],
        "compress": "br",
        "chunked": True,
        "headers": {"Set-Cookie": "a=s3cret"},
    },
    "/a.bin": typed("image/png", LARGE),
    "/a.js": typed("text/javascript", BODIES["/a.js"]) | {"compress": "gzip"},
    "/b.js": typed("text/javascript"),
    "/gone": {"status": 404, "body": BODIES["/gone"]},
    "/old": redirect("/", 301),
}


def responses(data):
    found = {}
    for record in ArchiveIterator(io.BytesIO(data), check_digests="raise"):
        assert record.rec_headers.protocol == "WARC/1.1"
        if record.rec_type == "response":
            path = "/" + record.rec_headers["WARC-Target-URI"].split("/", 3)[3]
            found[path] = (record.http_headers, record.raw_stream.read())
    return found


def test_an_archive_has_every_answer_and_no_secret(cli, serve, database):
    site = serve(ROUTES)
    cli("run", site.url, "--db", database, "--bearer-token", "s3cret")
    report = ["report", "--db", database, "--format"]
    assert "refresh --archive" in cli(*report, "warc", "-o", "a.warc", status=1).stderr
    cli("refresh", "--db", database, "--archive", "--bearer-token", "s3cret")
    cli(*report, "warc", "-o", "a.warc")
    data = (cli.folder / "a.warc").read_bytes()
    found = responses(data)
    assert {path: body for path, (_, body) in found.items()} == BODIES and b"s3cret" not in data
    for headers, body in found.values():
        assert headers["Content-Length"] == str(len(body))
        assert headers["Content-Encoding"] is headers["Transfer-Encoding"] is None
    assert (found["/old"][0].get_statuscode(), found["/old"][0]["Location"]) == ("301", "/")

    site.routes = ROUTES | {"/a.bin": typed("image/png", b"new")}
    cli("refresh", "--db", database, "--bearer-token", "s3cret")
    cli("copy", database, "copy.db")
    assert cli.sql("SELECT count(*) FROM payloads", "copy.db") == [(2,)]
    cli("report", "--db", "copy.db", "--format", "wacz", "-o", "a.wacz")
    with zipfile.ZipFile(cli.folder / "a.wacz") as package:
        files = {name: package.read(name) for name in package.namelist()}
        # Without one, ReplayWeb.page reads from the wrong offset and finds no page.
        assert package.getinfo("archive/data.warc.gz").extra
    for resource in json.loads(files["datapackage.json"])["resources"]:
        assert resource["hash"] == "sha256:" + hashlib.sha256(files[resource["path"]]).hexdigest()
    indexed = {}
    for line in files["indexes/index.cdx"].splitlines():
        entry = json.loads(line.split(b" ", 2)[2])
        indexed |= responses(
            files["archive/data.warc.gz"][int(entry["offset"]) :][: int(entry["length"])]
        )
    assert {path: body for path, (_, body) in indexed.items()} == BODIES | {"/a.bin": b"new"}
    assert json.loads(files["pages/pages.jsonl"].splitlines()[1])["title"] == "Café"


@pytest.mark.usefixtures("chromium")
def test_a_rendered_page_is_archived_as_it_was_sent(cli, serve):
    page = (
        "<body><script>fetch('/t').then((r) => r.text()).then((t) => document.title = t)</script>"
    )
    site = serve({"/": page, "/t": typed("text/plain", "Drawn")})
    cli("run", site.url, "--archive", "--render")
    cli("report", "--format", "warc", "-o", "a.warc.gz")
    found = responses((cli.folder / "a.warc.gz").read_bytes())
    assert {path: body for path, (_, body) in found.items()} == {"/": page.encode(), "/t": b"Drawn"}
    assert cli.column("title")["/"] == "Drawn"
