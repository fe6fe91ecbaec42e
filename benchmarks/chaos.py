"""Kills a crawl again and again at random, and compares the result with a clean crawl."""

import argparse
import random
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import CRAWLER, children_of, generated, kill, query, scratch, server_stats
from benchmarks.server import Shape

MOST_REPEATS_A_KILL = 150
_COMPARED = {
    "urls": "SELECT url, state, reason, depth, status, title, content_hash FROM urls ORDER BY url",
    "links": "SELECT * FROM links ORDER BY 1, 2, 3, 4, 5",
}


@dataclass
class Verdict:
    kills: int
    urls: int
    repeats: int
    # After one kill of everything.
    most_repeats: int
    faults: list[str]


def _start(url: str, database: Path) -> subprocess.Popen[bytes]:
    command = [CRAWLER, "run", url, "--db", str(database), "--backoff", "0.05"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)


def _everything(database: Path, url: str) -> dict[str, str]:
    found = {name: repr(query(database, sql)) for name, sql in _COMPARED.items()}
    for format in ("tree", "flat", "dot"):
        command = [CRAWLER, "report", "--db", str(database), "--format", format]
        found[format] = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: text.replace(url.rstrip("/"), "") for name, text in found.items()}


def _committed(database: Path, url: str) -> set[str]:
    if not database.exists() or not query(database, "SELECT 1 FROM sqlite_master"):
        return set()
    rows = query(database, "SELECT url FROM frontier WHERE state IN ('done', 'failed')")
    return {row[0].removeprefix(url.rstrip("/")) for row in rows}


def _crawl_with_kills(url: str, database: Path, kills: int, chance: random.Random) -> Verdict:
    verdict = Verdict(0, 0, 0, 0, [])
    # How often each path had been requested when it was first seen to be committed.
    settled: dict[str, int] = {}
    crawl = _start(url, database)
    while verdict.kills < kills:
        requests = server_stats(url)["requests"]
        # Most kills wait for the crawl to be under way; the rest fall into its start.
        if chance.random() < 0.8:
            while crawl.poll() is None and server_stats(url)["requests"] == requests:
                time.sleep(0.05)
            time.sleep(chance.uniform(0, 0.3))
        else:
            time.sleep(chance.uniform(0.2, 0.7))
        if crawl.poll() is not None:
            break
        workers = children_of(crawl.pid)
        victim = chance.choice(
            [-crawl.pid, -crawl.pid, crawl.pid, chance.choice(workers or [crawl.pid])]
        )
        kill(victim, signal.SIGKILL)
        verdict.kills += 1
        if victim not in workers:
            crawl.wait()
            time.sleep(0.3 if victim > 0 else 0.05)
            committed, hits = _committed(database, url), server_stats(url)["hits"]
            settled = {path: hits[path] for path in committed} | settled
            verdict.most_repeats = max(verdict.most_repeats, len(hits.keys() - committed))
            crawl = _start(url, database)
    if crawl.wait() != 0:
        verdict.faults.append(f"the last run ended with status {crawl.returncode}")
    hits = server_stats(url)["hits"]
    verdict.faults += [
        f"{p} was fetched after its commit" for p, n in settled.items() if hits[p] > n
    ]
    return verdict


def chaos(kills: int, pages: int, seed: int) -> Verdict:
    shape = Shape(pages, links=8, size=2000, latency=(0, 0.02), faults=True, count_hits=True)
    with scratch() as folder:
        with generated(shape) as url:
            _start(url, folder / "clean.db").wait()
            clean, needed = _everything(folder / "clean.db", url), server_stats(url)["hits"]
        with generated(shape) as url:
            verdict = _crawl_with_kills(url, folder / "killed.db", kills, random.Random(seed))
            killed, sent = _everything(folder / "killed.db", url), server_stats(url)["hits"]
        integrity = query(folder / "killed.db", "PRAGMA integrity_check")
    verdict.urls, verdict.repeats = len(needed), sum(sent.values()) - sum(needed.values())
    verdict.faults += [f"{name} differs" for name in clean if clean[name] != killed[name]]
    if integrity != [("ok",)]:
        verdict.faults.append(f"integrity_check: {integrity}")
    if verdict.kills < kills:
        verdict.faults.append(f"the crawl ended after {verdict.kills} kills; give it more pages")
    if max(verdict.most_repeats, verdict.repeats / max(1, verdict.kills)) > MOST_REPEATS_A_KILL:
        verdict.faults.append("too many requests were repeated")
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--pages", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=1)
    verdict = chaos(**vars(parser.parse_args()))
    print(
        f"{verdict.kills} kills over {verdict.urls:,} URLs: {verdict.repeats:,} requests repeated, "
        f"at most {verdict.most_repeats} uncommitted after one kill"
    )
    print(
        "\n".join(verdict.faults) or "URLs, links and reports equal a clean crawl's; integrity ok"
    )
    sys.exit(bool(verdict.faults))


if __name__ == "__main__":
    main()
