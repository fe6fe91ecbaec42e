"""A crawl of a million pages, killed once near its end: rate, memory, resume and status."""

import argparse
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.harness import (
    CRAWLER,
    generated,
    kill,
    measure,
    peak_megabytes,
    query,
    scratch,
    server_stats,
)
from benchmarks.server import Shape


def _start(folder: Path, *arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([CRAWLER, *arguments, "-q"], cwd=folder, start_new_session=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1_000_000)
    pages = parser.parse_args().pages
    with generated(Shape(pages, size=2000)) as url, scratch() as folder:
        crawl = _start(folder, "run", url)
        memory = []
        for share in (0.1, 0.5, 0.85):
            while server_stats(url)["requests"] < share * pages and crawl.poll() is None:
                time.sleep(0.5)
            memory.append(f"{peak_megabytes(crawl.pid):.0f} MB at {share:.0%}")
        during = measure([CRAWLER, "status"], folder).seconds
        kill(-crawl.pid, signal.SIGKILL)
        crawl.wait()
        time.sleep(0.5)
        server_stats(url)
        resumed_at = time.time()
        crawl = _start(folder, "resume")
        while not (first_at := server_stats(url)["first_at"]):
            time.sleep(0.2)
        crawl.wait()
        after = measure([CRAWLER, "status"], folder).seconds
        times = [
            row[0] for row in query(folder / "crawl.db", "SELECT fetched_at FROM pages ORDER BY 1")
        ]
        size = (folder / "crawl.db").stat().st_size
    tenth = len(times) // 10
    first, last = tenth / (times[tenth] - times[0]), tenth / (times[-1] - times[-1 - tenth])
    print(
        f"{len(times):,} pages of 2 kB with 20 links, {size / len(times):,.0f} database bytes each"
    )
    print(f"pages/s: {first:,.0f} in the first tenth, {last:,.0f} in the last ({last / first:.0%})")
    print(f"peak memory of the largest process: {', '.join(memory)}")
    print(f"resume after kill -9: first request after {first_at - resumed_at:.2f} s")
    print(f"status: {during:.2f} s during the crawl, {after:.2f} s after it")


if __name__ == "__main__":
    main()
