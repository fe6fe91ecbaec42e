"""Starts the servers, and times commands."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from benchmarks.server import Shape

ROOT = Path(__file__).parent.parent
CRAWLER = str(Path(sys.executable).with_name("crawler"))
TIME_LIMIT = 150
DOCS = {
    "java": Path("/usr/share/doc/openjdk-17-jre-headless/api"),
    "python": Path("/usr/share/doc/python3.11/html"),
    "postgres": Path("/usr/share/doc/postgresql-doc-15/html"),
}


@contextmanager
def generated(shape: Shape) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.server", json.dumps(asdict(shape))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as server:
        assert server.stdout
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/"
        finally:
            server.kill()


def server_stats(url: str) -> Any:
    with build_opener(ProxyHandler({})).open(url + "__stats") as answer:
        return json.load(answer)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def nginx(root: Path, directives: str = "", tls: bool = False) -> Iterator[tuple[str, Path]]:
    """The site's URL, and a log with the status, protocol and path of each request."""
    if not root.is_dir() or not (program := shutil.which("nginx", path=f"{os.defpath}:/usr/sbin")):
        raise SystemExit(f"this benchmark needs nginx and {root}; see docs/performance.md")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        temporary = "".join(
            f"{kind}_temp_path {folder};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        Path(folder, "nginx.conf").write_text(
            f"""daemon off; master_process off; pid {folder}/pid;
            events {{ worker_connections 1024; }}
            http {{
                include /etc/nginx/mime.types; default_type application/octet-stream; {temporary}
                log_format short '$status $server_protocol $uri';
                access_log {folder}/log short buffer=64k flush=100ms;
                sendfile on; keepalive_requests 1000000;
                server {{ listen 127.0.0.1:{port} {"ssl http2" * tls}; root {root}; {directives} }}
            }}"""
        )
        with subprocess.Popen(
            [program, "-e", f"{folder}/errors", "-c", f"{folder}/nginx.conf"]
        ) as server:
            try:
                time.sleep(0.3)
                yield f"http{'s' * tls}://127.0.0.1:{port}/", Path(folder, "log")
            finally:
                server.terminate()


@contextmanager
def certificates() -> Iterator[tuple[Path, str]]:
    """The file of a new authority, and nginx's directives for a certificate from it."""
    import trustme

    with scratch() as keys:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(keys / "ca")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(keys / "pem")
        yield keys / "ca", f"ssl_certificate {keys}/pem; ssl_certificate_key {keys}/pem;"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@dataclass
class Measured:
    seconds: float
    cpu: float
    # Of the largest single process.
    megabytes: float
    status: int


def measure(command: Sequence[str | Path], cwd: Path) -> Measured:
    started = time.monotonic()
    process = subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    limit = threading.Timer(TIME_LIMIT, process.kill)
    limit.start()
    _, status, usage = os.wait4(process.pid, 0)
    limit.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu = usage.ru_utime + usage.ru_stime
    return Measured(time.monotonic() - started, cpu, usage.ru_maxrss / 1024, process.returncode)


def peak_megabytes(pid: int) -> float:
    """Of the largest among a running process and its children."""
    reports = (Path(f"/proc/{each}/status").read_text() for each in [pid, *children_of(pid)])
    return max(int(report.partition("VmHWM:")[2].split()[0]) for report in reports) / 1024


def query(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(f"file:{database}?mode=rw", uri=True)) as db:
        return db.execute(sql).fetchall()


def children_of(pid: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return sorted(map(int, found.stdout.split()))


def kill(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
