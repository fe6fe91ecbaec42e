"""Finds the Chromium program."""

import shutil

from crawler.errors import SettingsError

# A headless shell is the same engine without a window around it, and is faster.
_PROGRAMS = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
)


def find_program(named: str | None) -> str:
    program = next(filter(None, map(shutil.which, [named] if named else _PROGRAMS)), None)
    if not program:
        name = named or "chromium"
        raise SettingsError(f"render: cannot find {name}; install it, or name it with --browser")
    return program
