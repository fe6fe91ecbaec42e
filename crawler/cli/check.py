import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from crawler.cli.crawling import Runner, crawl_flags
from crawler.cli.flags import given_values
from crawler.cli.output import output_option, refuse_to_overwrite, say, write, write_lines
from crawler.errors import CrawlerError
from crawler.jobs.job import Job
from crawler.text import counted


@crawl_flags
@click.command()
@click.argument("urls", nargs=-1, metavar="[URL|FOLDER]...")
@output_option
@click.option("--format", "-f", type=click.Choice(["text", "json", "junit"]), default="text")
@click.option("--all", "show_all", is_flag=True, help="list every referrer, and fold nothing")
@click.option("--ignore", multiple=True, metavar="PATTERN", help="do not report these targets")
@click.option("--baseline", type=click.Path(path_type=Path), help="a file of known failures")
@click.option("--update-baseline", is_flag=True, help="write what is broken now to that file")
@click.option("--fresh", is_flag=True, help="with a URL and --db: replace the crawl there")
def command(
    urls: tuple[str, ...],
    output: Path | None,
    format: str,
    show_all: bool,
    ignore: tuple[str, ...],
    baseline: Path | None,
    update_baseline: bool,
    fresh: bool,
    **flags: Any,
) -> int:
    """With a URL or a folder it crawls afresh; without, it judges the crawl in --db.
    The exit status is 1 if something is broken, or if the site shut the crawl out."""
    from crawler.report import check
    from crawler.report.findings import find_faults
    from crawler.store.connect import reading

    if update_baseline and not baseline:
        raise click.UsageError("--update-baseline needs --baseline FILE")
    is_ignored = check.ignoring(list(ignore), None if update_baseline else baseline)
    runner, values = Runner(flags), given_values(flags, urls)
    database = flags["database"] or values.get("database") or "crawl.db"
    refuse_to_overwrite(output, database)
    with ExitStack() as stack:
        if urls or (values.get("start_urls") and not flags["database"]):
            database = (
                flags["database"]
                or f"{stack.enter_context(tempfile.TemporaryDirectory())}/check.db"
            )
            job = Job(
                "run",
                {"assets": True, "orphans": True} | values | {"database": database},
                fresh=fresh,
                must_be_new=True,
            )
            if status := runner.crawl(job, summarise=False):
                return status
        with reading(database) as db:
            findings = find_faults(db, is_ignored)
    if baseline and update_baseline and not findings.coverage.shut_out:
        write(check.baseline(findings), baseline)
        say(f"Wrote {counted(len(findings.broken), 'known failure')} to {baseline}.")
        return 0
    if format == "text":
        write_lines(check.text_lines(findings, show_all), output)
    else:
        write((check.as_json if format == "json" else check.as_junit)(findings), output)
    if findings.coverage.shut_out:
        raise CrawlerError(f"{findings.coverage.shut_out}, so the check cannot pass")
    if not (findings.complete or findings.broken):
        raise CrawlerError("the crawl is unfinished, so the check cannot pass")
    return int(bool(findings.broken))
