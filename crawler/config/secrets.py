"""Keeps secrets out of the database: only `${NAME}` references are stored."""

import os
import re
from collections.abc import Mapping
from typing import Any

from crawler.config.model import Settings, is_plain_header
from crawler.errors import SettingsError

SECRET_KEYS = ("auth", "bearer_token", "proxy", "headers", "login")
WITHHELD = "(withheld)"
_REFERENCE = re.compile(r"\$\{(\w+)\}")
# A reference, perhaps after a user name or an authentication scheme: no secret is written out.
_ONLY_REFERENCES = re.compile(r"(\$\{\w+\}:|[\w.@-]+:|Bearer |Basic |Token )?\$\{\w+\}")
# Any other field of a login form may be the password.
_PLAIN_FIELD = re.compile(
    r"u|log|(.*[\W_])?(user(_?name|_?id)?|login|name|e?mail|remember(_?me)?)\]?", re.IGNORECASE
)
# These describe one run on one machine, not the crawl.
_NOT_STORED = {"database", "log_level", "log_format", "log_file", "max_time", "browser"}


def expand(text: str, setting: str) -> str:
    try:
        return _REFERENCE.sub(lambda reference: os.environ[reference[1]].strip(), text)
    except KeyError as missing:
        raise SettingsError(
            f"{setting} needs the environment variable {missing.args[0]}, which is not set"
        ) from None


def storable(settings: Settings) -> dict[str, Any]:
    def withhold(value: str) -> str:
        return value if _ONLY_REFERENCES.fullmatch(value) else WITHHELD

    values = settings.model_dump(exclude=_NOT_STORED)
    for key in ("auth", "bearer_token"):
        if values[key]:
            values[key] = withhold(values[key])
    if settings.proxy and "@" in settings.proxy:
        login = settings.proxy.rpartition("@")[0].split("://")[-1]
        values["proxy"] = WITHHELD if withhold(login) == WITHHELD else settings.proxy
    for name, value in settings.headers.items():
        values["headers"][name] = value if is_plain_header(name) else withhold(value)
    for name, value in settings.login.fields.items() if settings.login else ():
        values["login"]["fields"][name] = value if _PLAIN_FIELD.fullmatch(name) else withhold(value)
    return values


def require_secrets(values: Mapping[str, Any]) -> None:
    missing = [key for key in SECRET_KEYS if values.get(key) == WITHHELD]
    headers = values.get("headers") or {}
    missing += [f"the header {name}" for name, value in headers.items() if value == WITHHELD]
    fields = (values.get("login") or {}).get("fields", {})
    missing += [f"the login field {name}" for name, value in fields.items() if value == WITHHELD]
    if missing:
        raise SettingsError(
            f"this crawl needs {' and '.join(missing)}, and secrets are never stored: "
            "give the same flag or --config again"
        )
