"""The help of the commands that crawl, whose many flags are shown under headings."""

import click

from crawler.config.model import Settings

_COMMON = "Common options"
_COMMON_SETTINGS = (
    "database",
    "scope",
    "exclude",
    "max_depth",
    "max_pages",
    "connections",
    "delay",
    "assets",
    "render",
)
# Each heading, by the first of its settings. It holds until the next one.
_HEADINGS = {
    "start_urls": "Folders",
    "scope": "What to crawl",
    "workers": "Pace and retries",
    "max_url_length": "Limits",
    "user_agent": "Logins, proxies and TLS",
    "store_bodies": "Content, rendering and plugins",
    "log_level": "Logs",
}


def _headings_of_settings() -> dict[str, str]:
    headings = {}
    heading = _COMMON
    for name in Settings.model_fields:
        heading = _HEADINGS.get(name, heading)
        headings[name] = heading
    headings["login_field"] = headings["login"]
    return headings | dict.fromkeys(_COMMON_SETTINGS, _COMMON)


class GroupedCommand(click.Command):
    """Shows a command's own flags and the common settings first, and then the others by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        headings = _headings_of_settings()
        groups: dict[str, list[tuple[str, str]]] = {_COMMON: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (line := parameter.get_help_record(ctx)):
                heading = headings.get(str(parameter.name), _COMMON)
                groups.setdefault(heading, []).append(line)
        for heading, lines in groups.items():
            with formatter.section(heading):
                formatter.write_dl(lines)
