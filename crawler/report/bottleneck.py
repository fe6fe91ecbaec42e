"""Tells from a run's timings what limits its rate."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from crawler.store.progress import HostFigures
from crawler.store.record import Timing
from crawler.text import counted

_LEAST_SECONDS = 1
_LEAST_PAGES = 25
# With fewer requests in flight on average, most of the time was not the server's.
_LEAST_IN_FLIGHT = 0.5


class Limit(NamedTuple):
    factor: str
    evidence: str
    advice: str


def limiting_factor(
    settings: Mapping[str, Any], seconds: float, timing: Timing, hosts: list[HostFigures]
) -> Limit | None:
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
        evidence = "it was down or asked for pauses"
        return Limit("the server", evidence, "a --delay may keep it from that")
    if delay and timing.run_pages * main_share * (delay + main.mean_ms / 1000) > 0.5 * seconds:
        if main.crawl_delay > settings["delay"]:
            evidence = f"robots.txt asks for {delay:g} s"
            return Limit("the delay", evidence, "only its Crawl-delay can change that")
        return Limit("the delay", f"{delay:g} s between requests", "lower --delay")
    # A short run is mostly its start, and says nothing about the rest.
    if seconds < _LEAST_SECONDS or timing.run_pages < _LEAST_PAGES:
        return None
    if settings["render"]:
        advice = "--auto-render skips it where it adds nothing"
        return Limit("rendering", "each page runs in Chromium", advice)
    # The time in the browser is not told apart from that of the requests.
    if settings.get("auto_render"):
        return None
    if database > 0.3:
        evidence = f"workers waited for it {database:.0%} of the time"
        return Limit("the database", evidence, "use a faster disk, or --no-store-bodies")
    if cpu > 0.5:
        evidence = f"workers computed {min(cpu, 1):.0%} of the time"
        return Limit("CPU", evidence, "more cores and --workers help")
    if main.throttled_to:
        left = counted(main.throttled_to, "connection")
        evidence = f"it slows down under load, so it gets {left}"
        return Limit("the server", evidence, "more --connections would not help")
    if in_flight * main_share > 0.6 * connections:
        evidence = f"{in_flight * main_share:.1f} of {connections} were busy, and {answers}"
        advice = "raise --connections if the server can take it"
        return Limit("the connection limit", evidence, advice)
    if in_flight > 0.6 * settings["max_connections"]:
        evidence = f"{in_flight:.0f} were busy"
        return Limit("the connection limit", evidence, "raise --max-connections")
    if in_flight < _LEAST_IN_FLIGHT:
        return None
    evidence = f"{answers}, and few URLs were known at a time"
    return Limit("the server", evidence, "--sitemaps may find them sooner")
