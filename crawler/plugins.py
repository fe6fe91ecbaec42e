"""Loads what the settings name as `module:object`."""

import importlib
import inspect
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from crawler.errors import SettingsError


def load_plugin(setting: str, name: str, arguments: int) -> Any:
    """A callable that takes so many arguments. A class is made an instance first."""
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise SettingsError(f"{setting}: {name!r} should have the form module:object")
    if module == "__main__":
        raise SettingsError(f"{setting}: a plugin must be in a module that workers can import")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        plugin: Any = reduce(getattr, attribute.split("."), importlib.import_module(module))
        if inspect.isclass(plugin):
            plugin = plugin()
        inspect.signature(plugin).bind(*range(arguments))
    except Exception as error:
        raise SettingsError(
            f"{setting}: cannot use {name}: {type(error).__name__}: {error}"
        ) from None
    return plugin
