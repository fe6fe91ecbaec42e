"""What the commands that crawl have in common: signals, progress and the closing summary."""

import shlex
import signal
from typing import Any, Literal

import click

from crawler.cli.flags import given_values, setting_flags
from crawler.cli.output import say
from crawler.errors import CrawlerError
from crawler.jobs.job import Ending, Job

prune_option = click.option("--prune", is_flag=True, help="delete a mirror's stale files")


def crawl_flags(command: click.Command) -> click.Command:
    command.params += [
        click.Option(
            ["--print-urls"], is_flag=True, help="write each page's URL once it is stored"
        ),
        click.Option(["--quiet", "-q"], is_flag=True, help="show no progress and no summary"),
        click.Option(
            ["--force"],
            is_flag=True,
            help="accept the site's answers, even if it looks broken or shut",
        ),
    ]
    return setting_flags(command)


def continuation(action: Literal["resume", "refresh"], flags: dict[str, Any], prune: bool) -> Job:
    job = Job(action, given_values(flags), prune=prune)
    # Replacing the stored patterns would send the crawl into all that they kept out.
    if flags["exclude"] and job.values["exclude"]:
        job.more_excludes = job.values.pop("exclude")
    return job


class Runner:
    """Runs a job for a command. It takes the flags that are not settings out of `flags`."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self._print_urls = flags.pop("print_urls")
        self.quiet = flags.pop("quiet")
        self._force = flags.pop("force")
        self._config = flags["config"]

    def crawl(self, job: Job, summarise: bool = True) -> int:
        """Run the job and tell how it went. Returns the exit status."""
        from crawler.cli.progress import Progress
        from crawler.engine.supervisor import Stop
        from crawler.jobs.execute import execute

        job.force = self._force
        stop = Stop()
        stop.on_signals()
        progress = Progress(stop, self._print_urls, self.quiet)
        try:
            ending = execute(job, progress, stop)
        finally:
            progress.clear()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if summarise and not self.quiet:
            self._summarise(job, ending, job.database)
        if ending.error:
            raise CrawlerError(ending.error)
        stopped = ending.why == "stopped" and stop.first_signal != signal.SIGPIPE
        return 128 + stop.first_signal if stopped else 0

    def _summarise(self, job: Job, ending: Ending, database: str) -> None:
        from crawler.report.missing import mirror_lines
        from crawler.report.records import warnings
        from crawler.report.status import read_status, status_lines
        from crawler.store import record
        from crawler.store.connect import reading

        if not ending.has_results and ending.why != "already finished":
            return
        with reading(database) as db:
            where = "" if database == "crawl.db" else f" --db {shlex.quote(db.name)}"
            if ending.why == "already finished":
                say(f"The crawl in {db.name} is finished already.")
                say(f"  crawler refresh{where}  fetches what has changed")
                say(f"  crawler resume{where}  goes on with wider limits, such as --max-depth")
                say("  --fresh  starts over")
                return
            status = read_status(db)
            headline = {"finished": "Finished", "out of time": "Time is up for"}.get(
                ending.why, "Stopped"
            )
            # If it has not finished, that says enough.
            caveat = ending.why == "finished" and status.coverage.caveat
            line = f"{headline} {status.start_urls[0]} ({db.name})"
            say(f"{line}, but {caveat}" if caveat else line)
            for line in status_lines(status, in_full=False):
                say(line)
            stored = record.read(db)
            if ending.why == "finished":
                for line in warnings(db):
                    say(line)
            if stored.mirror and stored.phase == "refreshing":
                say("The mirror's files change only once the refresh is finished.")
            elif stored.mirror:
                for line in mirror_lines(db, ending.left_alone, ending.stale, ending.deleted):
                    say(line)
        if status.state != "finished":
            config = f" --config {shlex.quote(self._config)}" if self._config else ""
            say(f"To go on: crawler resume{where}{config}")
            return
        step = "diff" if job.action == "refresh" else "report"
        say(f"Next: crawler {step}{where}, or crawler check --db {shlex.quote(db.name)}")
        if status.counts["failed"]:
            say(f"To try the failed URLs again: crawler resume --retry-failed{where}")
