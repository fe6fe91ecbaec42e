import re
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.file_names import Saved, assign_names, fold, natural_name
from crawler.urls import normalize

PIECES = [
    *"/aA?.:*é ",
    "%2F",
    "%2e%2e",
    "%00",
    "%5C",
    "e%CC%81",
    ".html",
    "index",
    "CON",
    "ü" * 70,
    "%ff",
]
URLS = st.lists(st.sampled_from(PIECES), max_size=6).map(
    lambda p: normalize("http://h/" + "".join(p))
)
TYPES = st.sampled_from(["text/html", "text/css", "image/png", None])


@given(st.dictionaries(URLS, TYPES, max_size=25), st.randoms())
def test_names_are_portable_distinct_and_independent_of_order(documents, chance):
    saved = [Saved(id, url, kind, str(id)) for id, (url, kind) in enumerate(documents.items())]
    names = assign_names(saved, lambda path: False)
    assert names == assign_names(chance.sample(saved, len(saved)), lambda path: False)
    folded = {fold(name) for name in names.values()}
    assert len(folded) == len(saved)
    for each in saved:
        name = names[each.id]
        assert name.startswith("h/") and len(name.encode()) <= 220
        assert not folded & {fold(str(parent)) for parent in PurePosixPath(name).parents}
        assert each.content_type != "text/html" or name.endswith(".html")
        for part in name.split("/"):
            assert re.fullmatch(r'[^<>:"\\|?*\x00-\x1f]*[^. ]', part)
            assert PureWindowsPath(part).stem.upper().partition(".")[0].rstrip() != "CON"


@pytest.mark.parametrize(
    ("url", "media_type", "name"),
    [
        ("http://h:81/", "text/html", "h_81/index.html"),
        ("http://h/A/String.html", "text/html", "h/A/String.html"),
        ("http://h/view.php?id=1", "text/html", "h/view.php@id=1.html"),
        ("http://h/a.css?v=2", "text/css", "h/a@v=2.css"),
        ("http://h/logo", "image/png", "h/logo.png"),
        ("http://h/font.woff2", "application/octet-stream", "h/font.woff2"),
        ("http://crawl.db/", "text/html", "_crawl.db/index.html"),
    ],
)
def test_ordinary_names_stay_readable(url, media_type, name):
    assert natural_name(url, media_type) == name
