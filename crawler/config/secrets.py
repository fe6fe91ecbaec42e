"""Keeps secrets out of the database: only `${NAME}` references are stored."""

import os
import re
from collections.abc import Mapping
from typing import Any

from crawler.config.model import Settings, Trait, is_plain_header, settings_with
from crawler.errors import SettingsError

WITHHELD = "(withheld)"
_REFERENCE = re.compile(r"\$\{(\w+)\}")
# A reference, perhaps after a user name or an authentication scheme: no secret is written out.
_ONLY_REFERENCES = re.compile(r"(\$\{\w+\}:|[\w.@-]+:|Bearer |Basic |Token )?\$\{\w+\}")
# Any other field of a login form may be the password.
_PLAIN_FIELD = re.compile(
    r"u|log|(.*[\W_])?(user(_?name|_?id)?|login|name|e?mail|remember(_?me)?)\]?", re.IGNORECASE
)


def is_plain_field(name: str) -> bool:
    return bool(_PLAIN_FIELD.fullmatch(name))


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

    values = settings.model_dump(exclude=set(settings_with(Trait.ONE_RUN)))
    for key in settings_with(Trait.SECRET):
        if isinstance(values[key], str) and values[key]:
            values[key] = withhold(values[key])
    # These three hold secrets only in parts.
    if settings.proxy:
        login = settings.proxy.rpartition("@")[0].split("://")[-1]
        if not login or withhold(login) != WITHHELD:
            values["proxy"] = settings.proxy
    for name, value in settings.headers.items():
        values["headers"][name] = value if is_plain_header(name) else withhold(value)
    for name, value in settings.login.fields.items() if settings.login else ():
        values["login"]["fields"][name] = value if is_plain_field(name) else withhold(value)
    return values


def require_secrets(values: Mapping[str, Any]) -> None:
    missing = [key for key in sorted(settings_with(Trait.SECRET)) if values.get(key) == WITHHELD]
    headers = values.get("headers") or {}
    missing += [f"the header {name}" for name, value in headers.items() if value == WITHHELD]
    fields = (values.get("login") or {}).get("fields", {})
    missing += [f"the login field {name}" for name, value in fields.items() if value == WITHHELD]
    if missing:
        raise SettingsError(
            f"this crawl needs {' and '.join(missing)}, and secrets are never stored: "
            "give the same flag or --config again"
        )
