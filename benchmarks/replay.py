"""Archives the Python docs, stops their server, and asks pywb for every answer."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import requests

from benchmarks.harness import CRAWLER, DOCS, free_port, nginx, query, scratch
from crawler.urls import path_of

_STARTING_SECONDS = 60


def _wait_for(session: requests.Session, url: str) -> None:
    give_up_at = time.monotonic() + _STARTING_SECONDS
    while True:
        try:
            session.get(url)
        except requests.ConnectionError:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(0.2)
        else:
            return


def _original(url: str) -> bytes:
    file = DOCS["python"] / path_of(url)[1:]
    return (file / "index.html" if file.is_dir() else file).read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pywb", type=Path, required=True, help="its bin folder")
    programs = parser.parse_args().pywb.absolute()
    with scratch() as folder:

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        # Compressed answers come in chunks, so all three headers have to be corrected.
        with nginx(DOCS["python"], "gzip on; gzip_types *;") as (site, _):
            run(CRAWLER, "run", site, "--archive")
        run(CRAWLER, "report", "--format", "warc", "--output", "docs.warc.gz")
        run(programs / "wb-manager", "init", "docs")
        run(programs / "wb-manager", "add", "docs", "docs.warc.gz")
        urls = [
            url for (url,) in query(folder / "crawl.db", "SELECT url FROM urls WHERE status = 200")
        ]
        port = str(free_port())
        command = [str(programs / "wayback"), "--bind", "127.0.0.1", "--port", port]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as pywb:
            try:
                session = requests.Session()
                session.trust_env = False
                _wait_for(session, f"http://127.0.0.1:{port}/")
                replay = f"http://127.0.0.1:{port}/docs/2id_/"
                wrong = [url for url in urls if session.get(replay + url).content != _original(url)]
            finally:
                pywb.terminate()
    print(*wrong, f"{len(urls) - len(wrong)} of {len(urls)} replay byte for byte.", sep="\n")
    sys.exit(bool(wrong) or not urls)


if __name__ == "__main__":
    main()
