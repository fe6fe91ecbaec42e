"""Errors with a message that is fit to show to the user as it stands."""


class CrawlerError(Exception):
    """The job could not be done."""

    exit_status = 1


class SettingsError(CrawlerError):
    """The settings or the command line are wrong."""

    exit_status = 2


class DatabaseError(CrawlerError):
    """The database is missing, foreign, in use, or cannot be written."""


class ConnectionLost(DatabaseError):
    """The database server went away. It may come back."""


class InUse(DatabaseError):
    """Another crawl is running on the database."""


class Busy(DatabaseError):
    """Another writer holds the database's lock."""


class PageError(Exception):
    """One page failed; the crawl goes on. `kind` is a short word to group errors by."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind


class Refused(Exception):
    """One page is left out on purpose. For a limit, `reason` is the setting's name."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def missing_extra(feature: str, extra: str) -> SettingsError:
    return SettingsError(
        f"{feature} needs the `{extra}` extra: in the crawler checkout, "
        f'run pip install ".[{extra}]"'
    )
