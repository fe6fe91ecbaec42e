from itertools import chain
from pathlib import Path
from typing import Any

import click

from crawler.cli.help import GroupedCommand
from crawler.cli.judging import crawl_to_judge, judging_flags
from crawler.cli.output import is_to_a_file, output_option, say, write, write_lines
from crawler.errors import CrawlerError
from crawler.text import BYTE_ORDER_MARK, counted


@judging_flags
@click.command(cls=GroupedCommand)
@output_option
@click.option("--format", "-f", type=click.Choice(["text", "json", "csv", "junit"]), default="text")
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "notice"], case_sensitive=False),
    help="exit 1 if a finding is this serious, or more",
)
def command(
    output: Path | None, format: str, fail_on: str | None, show_all: bool, **flags: Any
) -> int:
    """With a URL or a folder it crawls afresh; without, it audits the crawl in --db."""
    from crawler.audit import output as written
    from crawler.cli.analysis import reading_analysed

    with (
        crawl_to_judge(
            flags, {"assets": True, "orphans": True, "sitemaps": True}, output
        ) as judged,
        reading_analysed(judged.database, ["audit"]) as db,
    ):
        audit = written.read_audit(db, judged.is_ignored)
    if judged.new_baseline and not audit.coverage.shut_out:
        write(written.baseline(audit), judged.new_baseline)
        say(f"Wrote {counted(len(audit.findings), 'known finding')} to {judged.new_baseline}.")
        return 0
    if format == "text":
        write_lines(written.text_lines(audit, show_all), output)
    elif format == "json":
        write(written.as_json(audit), output)
    elif format == "csv":
        mark = BYTE_ORDER_MARK if is_to_a_file(output) else ""
        write(chain(mark, written.as_csv(audit)), output)
    else:
        write(written.as_junit(audit, fail_on or "error"), output)
    if audit.coverage.shut_out:
        raise CrawlerError(f"{audit.coverage.shut_out}, so the audit says nothing of the site")
    if fail_on and not audit.is_complete:
        raise CrawlerError("the crawl is unfinished, so the audit cannot pass")
    return int(bool(fail_on and audit.reaches(fail_on)))
