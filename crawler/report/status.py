"""`crawler status` and the closing summary: counts, rate, and what limits the rate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crawler.report.bottleneck import limiting_factor
from crawler.report.coverage import Coverage, read_coverage
from crawler.report.traps import TrapPattern, read_trap_patterns, trap_lines
from crawler.store import progress, record, workers
from crawler.store.database import Database
from crawler.text import counted, duration

_SHOWN = 5
_PATTERNS_SHOWN = 10


@dataclass
class Status:
    start_urls: list[str]
    # running, stopped or finished
    state: str
    counts: dict[str, int]
    statuses: dict[int, int]
    skipped: dict[str, int]
    # These three are of the latest run.
    fetched: int
    seconds: float
    pages_per_second: float
    limiting_factor: dict[str, str] | None
    slowest_hosts: list[dict[str, Any]]
    crawl_delays: dict[str, float]
    down_hosts: dict[str, str | None]
    errors: dict[str, int]
    # The hosts that answer 429, each with the seconds between requests that it seems to allow.
    rate_limits: dict[str, float]
    coverage: Coverage
    traps: list[TrapPattern]


def read_status(db: Database) -> Status:
    stored = record.read(db)
    counts = progress.counts(db)
    seconds, timing = record.read_timing(db)
    unfinished = "running" if workers.living(db) else "stopped"
    busiest = progress.busiest_hosts(db, 1000)
    coverage = read_coverage(db)
    limit = limiting_factor(stored.settings, seconds, timing, busiest)
    return Status(
        stored.settings["start_urls"],
        "finished" if stored.phase == "finished" else unfinished,
        counts._asdict(),
        progress.statuses(db, counts.done),
        progress.skip_reasons(db),
        timing.run_pages,
        round(seconds, 2),
        timing.pages_per_second(seconds),
        limit._asdict() if limit else None,
        [host._asdict() for host in progress.slowest_hosts(db, _SHOWN)],
        {host.host: host.crawl_delay for host in progress.delaying_hosts(db, _SHOWN)},
        {host.host: host.error for host in progress.down_hosts(db, _SHOWN)},
        progress.common_errors(db, _SHOWN),
        progress.limiting_hosts(db, _SHOWN),
        coverage,
        read_trap_patterns(db),
    )


def _listing(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def status_lines(status: Status, in_full: bool) -> Iterator[str]:
    def row(label: str, text: str) -> str:
        return f"  {label:<12} {text}"

    shown = {state: n for state, n in status.counts.items() if n or state == "done"}
    yield row("URLs", ", ".join(f"{count:,} {state}" for state, count in shown.items()))
    if status.statuses:
        yield row("Statuses", _listing(status.statuses))
    if status.skipped:
        yield row("Skipped", _listing(status.skipped))
    for place, gap in enumerate(status.coverage.gaps):
        yield row("" if place else "Left out", gap.line)
    for place, line in enumerate(trap_lines(status.traps, None if in_full else _PATTERNS_SHOWN)):
        yield row("" if place else "Traps", line)
    for place, (error, count) in enumerate(status.errors.items()):
        yield row("" if place else "Errors", f"{count:,} × {error}")
    if status.fetched:
        rate = f"{status.pages_per_second:,.{0 if status.pages_per_second >= 100 else 1}f} a second"
        yield row("Rate", f"{counted(status.fetched, 'URL')} in {duration(status.seconds)}, {rate}")
    for host, delay in status.crawl_delays.items():
        yield row("Crawl-delay", f"{host} asks for {delay:g} s")
    for host, pace in status.rate_limits.items():
        allowed = f"allows about {60 / pace:,.0f} requests a minute" if pace else "answers 429"
        yield row("Rate limit", f"{host} {allowed}")
    for host, failure in status.down_hosts.items():
        yield row("Down", f"{host} ({failure})")
    for place, figures in enumerate(status.slowest_hosts if in_full else ()):
        text = "{host}: {mean_ms:,.0f} ms on average over {requests:,}".format_map(figures)
        yield row("" if place else "Slowest", text)
    if limit := status.limiting_factor:
        yield row("Limited by", f"{limit['factor']} ({limit['evidence']}); {limit['advice']}")
