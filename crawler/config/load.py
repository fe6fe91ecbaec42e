"""Reads settings from a YAML file or a mapping, and explains what is wrong with them."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crawler.config.model import Settings, Trait, settings_with
from crawler.config.secrets import expand
from crawler.config.start import is_folder
from crawler.errors import SettingsError

_LARGEST_FILE = 16 << 20
_REPLACED = {"max_duplicates": "trap_credit", "max_similar": "trap_credit"}


def read_config(path: str | Path) -> dict[str, Any]:
    """The values in a YAML file. Paths in it are relative to the working directory."""
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if (name := _key(str(key.value))) in seen:
                    raise yaml.MarkedYAMLError(None, None, f"`{name}` is set twice", key.start_mark)
                seen.add(name)
            return super().construct_mapping(node, deep)

    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise SettingsError(f"{path} is larger than 16 MB; list many URLs with --urls-from")
        values = yaml.load(content, Loader) or {}
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The usual message quotes the line, which may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SettingsError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(values, dict):
        raise SettingsError(f"{path} should hold `key: value` lines")
    return {_key(str(key)): value for key, value in values.items()}


def _key(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _with_tidy_keys(value: Any) -> Any:
    return {_key(str(k)): v for k, v in value.items()} if isinstance(value, dict) else value


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Check the values. None stands for a setting's default."""
    given: dict[str, Any] = {
        key: str(value) if isinstance(value, Path) else value
        for key, value in values.items()
        if value is not None or key not in Settings.model_fields
    }
    for key in settings_with(Trait.PATH):
        if isinstance(given.get(key), str):
            given[key] = str(Path(given[key]).expanduser().absolute())
    if "login" in given:
        given["login"] = _with_tidy_keys(given["login"])
    if isinstance(given.get("items"), dict):
        given["items"] = {name: _with_tidy_keys(table) for name, table in given["items"].items()}
    if isinstance(given.get("database"), str):
        given["database"] = expand(given["database"], "database")
    try:
        settings = Settings.model_validate(given)
    except ValidationError as error:
        raise SettingsError("; ".join(map(_explain, error.errors()))) from None
    if settings.archive:
        settings = settings.model_copy(update={"assets": True, "store_bodies": True})
    if sum(map(is_folder, settings.start_urls)) > 1:
        raise SettingsError("start_urls: one crawl can read only one folder")
    return settings


def _explain(error: ErrorDetails) -> str:
    key = str(error["loc"][0])
    if key == "login" and error["type"] != "value_error":
        return "login: should have the form's `url`, and `fields` with a text for each name"
    if key == "items" and error["type"] != "value_error":
        place = ": ".join(map(str, error["loc"][:2]))
        return (
            f"{place}: a table should have a selector `each`, and `fields` with one for each name"
        )
    if key in _REPLACED:
        return f"`{key}` is no setting any more: remove it, or use `{_REPLACED[key]}` instead"
    if error["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(key, Settings.model_fields, 1, 0.5)
        return f"unknown setting `{key}`" + (f" (did you mean `{nearest[0]}`?)" if nearest else "")
    if error["type"] == "value_error":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}"
    message = f"{key}: {error['msg'].removeprefix('Input ')}"
    showable = key not in settings_with(Trait.SECRET) and isinstance(
        error["input"], str | int | float
    )
    return f"{message}, not {error['input']!r}" if showable else message
