"""Makes a flag of every setting, and lays the flags over a config file."""

import re
from collections.abc import Callable
from typing import Any, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from crawler.config.load import read_config
from crawler.config.model import Settings

_ONLY_IN_FILES = ("start_urls", "items")
_OTHER_NAMES = {"database": ["--db"], "headers": ["--header"], "parsers": ["--parser"]}


def _option(name: str, field: FieldInfo) -> click.Option:
    flag = "--" + name.replace("_", "-")
    kind = get_origin(field.annotation)
    meaning = str(field.description)
    if field.default not in (None, [], {}) or field.default == 0:
        default = field.default
        meaning += f" [default: {('off', 'on')[default] if isinstance(default, bool) else default}]"
    if bool in (field.annotation, *get_args(field.annotation)):
        return click.Option([f"{flag}/--no-{flag[2:]}", name], default=None, help=meaning)
    choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    metavar = "|".join(choices) or (
        "N" if re.search(r"\b(int|float)\b", str(field.annotation)) else "TEXT"
    )
    names = [*_OTHER_NAMES.get(name, []), flag, name]
    return click.Option(names, multiple=kind in (list, dict), metavar=metavar, help=meaning)


def setting_flags(command: click.Command) -> click.Command:
    command.params.append(
        click.Option(["--config", "-c"], metavar="FILE", help="a YAML file of settings")
    )
    fields = Settings.model_fields.items()
    command.params += [_option(name, field) for name, field in fields if name not in _ONLY_IN_FILES]
    command.params.append(
        click.Option(
            ["--login-field"],
            multiple=True,
            metavar="TEXT",
            help="what to type into that form, as 'name=value' or 'name=${VARIABLE}'",
        )
    )
    return command


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _pairs(name: str, entries: tuple[str, ...], separators: str = ":=") -> dict[str, str]:
    pairs = {}
    for entry in entries:
        cut = min((place for place in map(entry.find, separators) if place > 0), default=0)
        if not cut:
            raise click.UsageError(f"--{name} takes the form 'name{separators[0]}value'")
        pairs[entry[:cut].strip()] = entry[cut + 1 :].strip()
    return pairs


def given_values(flags: dict[str, Any], urls: tuple[str, ...] = ()) -> dict[str, Any]:
    """The config file's values, overridden by flags. The word `none` resets a setting."""
    values = read_config(flags["config"]) if flags["config"] else {}
    source: Callable[[str], Any] = click.get_current_context().get_parameter_source
    for name, value in flags.items():
        if name == "config" or source(name) != ParameterSource.COMMANDLINE:
            continue
        if value in ("none", ("none",)):
            values[name] = None
        elif name == "login":
            values["login"] = _mapping(values.get("login")) | {"url": value}
        elif name == "login_field":
            login = _mapping(values.get("login"))
            typed = _mapping(login.get("fields")) | _pairs("login-field", value, separators="=")
            values["login"] = login | {"fields": typed}
        elif get_origin(Settings.model_fields[name].annotation) is dict:
            values[name] = _mapping(values.get(name)) | _pairs(name, value)
        else:
            values[name] = list(value) if isinstance(value, tuple) else value
    if urls:
        values["start_urls"] = list(urls)
    return values
