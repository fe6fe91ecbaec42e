"""A simulated web: 2,000 hosts that answer in 50 to 500 ms, 5% of them dead or hanging."""

import argparse
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import CRAWLER, ROOT, generated, kill, peak_megabytes, scratch, server_stats
from benchmarks.server import Shape

_SHAPE = Shape(100_000, latency=(0.05, 0.5), hosts=2000)


def _watch(tool: str, command: Callable[[str], Sequence[str | Path]], minutes: int) -> None:
    with generated(_SHAPE) as url, scratch() as folder:
        crawl = subprocess.Popen(
            command(url), cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True
        )
        before = 0
        for minute in range(1, minutes + 1):
            time.sleep(60)
            stats = server_stats(url)
            print(
                f"{tool}, minute {minute}: {stats['pages'] - before:,.0f} pages, "
                f"peak {peak_megabytes(crawl.pid):.0f} MB, "
                f"at most {stats['most_in_flight']:.0f} requests at once on a host",
                flush=True,
            )
            before = stats["pages"]
        kill(-crawl.pid, signal.SIGKILL)
        crawl.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' bin folder")
    parser.add_argument("--minutes", type=int, default=20)
    options = parser.parse_args()
    _watch("crawler", lambda url: [CRAWLER, "run", url, "--scope", "any"], options.minutes)
    scrapy = [options.peers.absolute() / "python", ROOT / "benchmarks/peers/with_scrapy.py"]
    _watch("Scrapy", lambda url: [*scrapy, url, "768", "broad"], 1)


if __name__ == "__main__":
    main()
