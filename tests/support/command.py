"""Runs the real `crawler` command in a test's own folder."""

import ctypes
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

from benchmarks.harness import CRAWLER, kill


def wait_until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.01)
    return result


def obey_permissions():
    """For `preexec_fn`. Drops CAP_DAC_OVERRIDE, with which root writes anywhere."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1)


class Cli:
    def __init__(self, folder):
        self.folder = folder
        self.database = "crawl.db"
        self.env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self._started = []

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen(
            [CRAWLER, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            text=True,
            start_new_session=True,
            **options,
        )
        self._started.append(process)
        return process

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=90)
        assert "Traceback" not in (err or ""), err
        assert process.returncode == status, (out, err)
        return subprocess.CompletedProcess(process.args, status, out, err)

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def sql(self, statement, database=None):
        database = database or self.database
        if "://" in database:
            import psycopg

            with psycopg.connect(database, autocommit=True) as db:
                return db.execute(statement).fetchall()
        with closing(sqlite3.connect(f"file:{self.folder / database}?mode=rw", uri=True)) as db:
            return db.execute(statement).fetchall()

    def column(self, name, database=None):
        """One column of the `urls` view, by path and query."""
        rows = self.sql(f"SELECT url, {name} FROM urls", database)
        return {"/" + url.split("/", 3)[3]: value for url, value in rows}

    def close(self):
        for process in self._started:
            kill(-process.pid, signal.SIGKILL)
            process.communicate()
