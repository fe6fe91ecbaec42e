"""A private PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.harness import free_port

PASSWORD = "pg-s3cret"


def find_programs() -> Path | None:
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


class PostgresServer:
    def __init__(self, programs: Path, durable: bool = False) -> None:
        self._programs, self.port, self._names = programs, free_port(), count()
        self._folder = Path(tempfile.mkdtemp(prefix="crawler-postgres-"))
        self.socket_folder = str(self._folder)
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        (self._folder / "password").write_text(PASSWORD)
        login = ["-U", "crawler", "--pwfile=password", "-A", "password"]
        self._run("initdb", "-D", "data", "-N", "-E", "UTF8", "--no-locale", *login)
        self._options = f"-p {self.port} -k {self.socket_folder} -h 127.0.0.1" + (
            "" if durable else " -F"
        )
        self.start()

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._programs / program), *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)

    def start(self) -> None:
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", self._options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "-D", "data", "-m", "fast")

    def new_database(self, options: str = "") -> str:
        import psycopg

        server = f"postgresql://crawler:{PASSWORD}@127.0.0.1:{self.port}"
        name = f"crawl{next(self._names)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)
