from pathlib import Path
from typing import Any

import click

from crawler.cli.help import GroupedCommand
from crawler.cli.judging import crawl_to_judge, judging_flags
from crawler.cli.output import output_option, say, write, write_lines
from crawler.errors import CrawlerError
from crawler.text import counted


@judging_flags
@click.command(cls=GroupedCommand)
@output_option
@click.option("--format", "-f", type=click.Choice(["text", "json", "junit"]), default="text")
def command(output: Path | None, format: str, show_all: bool, **flags: Any) -> int:
    """With a URL or a folder it crawls afresh; without, it judges the crawl in --db.
    The exit status is 1 if something is broken, or if the site shut the crawl out."""
    from crawler.report import check
    from crawler.report.findings import find_faults
    from crawler.store.connect import reading

    with (
        crawl_to_judge(flags, {"assets": True, "orphans": True}, output) as judged,
        reading(judged.database) as db,
    ):
        findings = find_faults(db, judged.is_ignored)
    if judged.new_baseline and not findings.coverage.shut_out:
        write(check.baseline(findings), judged.new_baseline)
        say(f"Wrote {counted(len(findings.broken), 'known failure')} to {judged.new_baseline}.")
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
