import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.released import FOLDER, PORT, REPORTS, encode, routes
from tests.support.command import wait_until
from tests.support.server import Site

CRAWLER = sys.argv[1]


def run(*arguments):
    return subprocess.run([CRAWLER, *arguments], capture_output=True, text=True, check=True).stdout


def kill_midway(site, *arguments):
    site.seen.clear()
    process = subprocess.Popen([CRAWLER, *arguments, "--connections", "2"], start_new_session=True)
    wait_until(lambda: len(site.seen) > 7)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def write(name, site):
    with closing(sqlite3.connect("crawl.db")) as db:
        db.row_factory = sqlite3.Row
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        tables = {n: [dict(row) for row in db.execute(f"SELECT * FROM {n}")] for (n,) in names}
    for worker in tables["workers"]:
        worker["machine"] = "elsewhere"
    saved = {
        "tables": tables,
        "files": {str(path): path.read_bytes() for path in Path().glob("127*/*")},
        "reports": [run("report", *flags) for flags in REPORTS],
        "diff": run("diff") if name == "refreshed" else None,
    }
    text = json.dumps(saved, default=encode)
    for joint in ":_":
        text = text.replace(f"127.0.0.1{joint}{site.port}", f"127.0.0.1{joint}{PORT}")
    (FOLDER / f"{name}.json").write_text(text + "\n")


for name in ("finished", "killed", "refreshed", "killed-refresh", "mirror"):
    site = Site(routes(1, delay=0.2))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if name == "killed":
            kill_midway(site, "run", site.url)
        elif name == "mirror":
            run("mirror", site.url, ".")
        else:
            run("run", site.url, "--extract", "title: title")
        site.routes = routes(2, delay=0.2)
        if name == "refreshed":
            run("refresh")
        elif name == "killed-refresh":
            kill_midway(site, "refresh")
        write(name, site)
    site.stop()
