import json
from pathlib import Path

import click

from crawler.cli.output import (
    database_option,
    output_option,
    refuse_to_overwrite,
    write,
    write_lines,
)


@click.command()
@click.argument("databases", nargs=-1, metavar="[OLD.db NEW.db]")
@database_option
@output_option
@click.option("--format", "-f", type=click.Choice(["text", "json"]), default="text")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if something got worse.")
def command(
    databases: tuple[str, ...],
    database: str,
    output: Path | None,
    format: str,
    fail_on_regression: bool,
) -> int:
    """A regression is a page that is newly broken, removed, moved without a redirect, or newly
    noindex."""
    from crawler.report import diff
    from crawler.report.diff_text import diff_lines
    from crawler.store.connect import reading

    if len(databases) not in (0, 2):
        raise click.UsageError("name two databases, or none")
    refuse_to_overwrite(output, database, *databases)
    if databases:
        with reading(databases[0]) as old, reading(databases[1]) as new:
            found = diff.between(old, new)
    else:
        with reading(database) as db:
            found = diff.since_refresh(db)
    if format == "json":
        write([json.dumps(vars(found), indent=1), "\n"], output)
    else:
        write_lines(diff_lines(found), output)
    return int(fail_on_regression and found.regressions > 0)
