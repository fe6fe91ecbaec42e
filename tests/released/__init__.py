"""Databases and a mirror as release 0.1 wrote them, in format 0001.

Each JSON file has the rows of every table, the mirror's files, and the reports of that release.
`python -m tests.released PATH/TO/0.1/bin/crawler` writes them.
"""

import base64
import json
from pathlib import Path

from tests.support.server import links, redirect, tree, typed

FOLDER = Path(__file__).parent
# Stands for the test server's port.
PORT = "@PORT@"
REPORTS = [("-f", "csv"), ("-f", "csv", "--table", "links"), ("-f", "tree")]


def routes(version, delay=0):
    pages = tree(14)
    pages["/"] += links("/old", "/gone", "/p1#top", "/vote?csrf=1", "/logo.png")
    pages["/p2"] = f"<title>Café {version}</title>"
    answers = {path: {"body": body, "delay": delay} for path, body in pages.items()}
    return answers | {
        "/old": redirect("/p3", 301),
        "/logo.png": typed("image/png", "not really"),
        "/vote?csrf=1": {"body": "Voted", "delay": delay},
    }


def encode(value):
    return {"base64": base64.b64encode(value).decode()}


def load(name, port):
    def decode(item):
        return base64.b64decode(item["base64"]) if "base64" in item else item

    text = (FOLDER / f"{name}.json").read_text().replace(PORT, str(port))
    return json.loads(text, object_hook=decode)
