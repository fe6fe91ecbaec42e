"""`crawler status` and the closing summary: counts, rate, and what limits the rate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crawler.store import progress, record, workers
from crawler.store.database import Database
from crawler.store.progress import HostFigures
from crawler.store.record import Timing
from crawler.text import counted, duration

_SHOWN = 5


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


def read_status(db: Database) -> Status:
    stored = record.read(db)
    counts = progress.counts(db)
    seconds, timing = record.read_timing(db)
    unfinished = "running" if workers.living(db) else "stopped"
    busiest = progress.busiest_hosts(db, 1000)
    limit = _limiting_factor(stored.settings, seconds, timing, busiest)
    return Status(
        stored.settings["start_urls"],
        "finished" if stored.phase == "finished" else unfinished,
        counts._asdict(),
        progress.statuses(db, counts.done),
        progress.skip_reasons(db),
        timing.run_pages,
        round(seconds, 2),
        timing.pages_per_second(seconds),
        limit and dict(zip(("factor", "evidence", "advice"), limit, strict=True)),
        [host._asdict() for host in progress.slowest_hosts(db, _SHOWN)],
        {host.host: host.crawl_delay for host in progress.delaying_hosts(db, _SHOWN)},
        {host.host: host.error for host in progress.down_hosts(db, _SHOWN)},
        {error: count for error, count in progress.common_errors(db, _SHOWN)},
    )


def _limiting_factor(
    settings: Mapping[str, Any], seconds: float, timing: Timing, hosts: list[HostFigures]
) -> tuple[str, str, str] | None:
    if not (hosts and timing.run_pages and timing.worker_seconds and seconds > 0):
        return None
    main = hosts[0]
    connections = settings["connections"]
    main_share = main.requests / sum(host.requests for host in hosts)
    in_flight = timing.request_seconds / seconds
    cpu = timing.cpu_seconds / timing.worker_seconds
    database = timing.database_seconds / timing.worker_seconds
    delay = max(settings["delay"], main.crawl_delay)
    answers = f"answers take {main.mean_ms:,.0f} ms"

    if timing.pause_seconds > 0.4 * seconds * len(hosts):
        return "the server", "it was down or asked for pauses", "a --delay may keep it from that"
    if delay and timing.run_pages * main_share * (delay + main.mean_ms / 1000) > 0.5 * seconds:
        if main.crawl_delay > settings["delay"]:
            return (
                "the delay",
                f"robots.txt asks for {delay:g} s",
                "only its Crawl-delay can change that",
            )
        return "the delay", f"{delay:g} s between requests", "lower --delay"
    if database > 0.3:
        advice = "use a faster disk, or --no-store-bodies"
        return "the database", f"workers waited for it {database:.0%} of the time", advice
    if cpu > 0.5:
        return (
            "CPU",
            f"workers computed {min(cpu, 1):.0%} of the time",
            "more cores and --workers help",
        )
    if main.throttled_to:
        evidence = (
            f"it slows down under load, so it gets {counted(main.throttled_to, 'connection')}"
        )
        return "the server", evidence, "more --connections would not help"
    if in_flight * main_share > 0.6 * connections:
        evidence = f"{in_flight * main_share:.1f} of {connections} were busy, and {answers}"
        return "the connection limit", evidence, "raise --connections if the server can take it"
    if in_flight > 0.6 * settings["max_connections"]:
        return "the connection limit", f"{in_flight:.0f} were busy", "raise --max-connections"
    return (
        "the server",
        f"{answers}, and few URLs were known at a time",
        "--sitemaps may find them sooner",
    )


def _listing(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def status_lines(status: Status, with_hosts: bool) -> Iterator[str]:
    def row(label: str, text: str) -> str:
        return f"  {label:<12} {text}"

    shown = {state: n for state, n in status.counts.items() if n or state == "done"}
    yield row("URLs", ", ".join(f"{count:,} {state}" for state, count in shown.items()))
    if status.statuses:
        yield row("Statuses", _listing(status.statuses))
    if status.skipped:
        yield row("Skipped", _listing(status.skipped))
    for place, (error, count) in enumerate(status.errors.items()):
        yield row("" if place else "Errors", f"{count:,} × {error}")
    if status.fetched:
        rate = f"{status.pages_per_second:,.{0 if status.pages_per_second >= 100 else 1}f} a second"
        yield row("Rate", f"{counted(status.fetched, 'URL')} in {duration(status.seconds)}, {rate}")
    for host, delay in status.crawl_delays.items():
        yield row("Crawl-delay", f"{host} asks for {delay:g} s")
    for host, failure in status.down_hosts.items():
        yield row("Down", f"{host} ({failure})")
    for place, figures in enumerate(status.slowest_hosts if with_hosts else ()):
        text = "{host}: {mean_ms:,.0f} ms on average over {requests:,}".format_map(figures)
        yield row("" if place else "Slowest", text)
    if limit := status.limiting_factor:
        yield row("Limited by", f"{limit['factor']} ({limit['evidence']}); {limit['advice']}")
