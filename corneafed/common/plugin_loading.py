"""Finds and imports plug-ins: installed packages that add to corneafed through an entry point.

All that a plug-in adds is named `PLUGIN.NAME`, and no built-in name has a dot. So a plug-in cannot
replace anything, and a name says which plug-in to import. None is imported until it is named.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from corneafed.common.errors import InputError
from corneafed.common.text import quote, suggestion

ENTRY_POINTS = "corneafed.plugins"

_NAME = "[a-z][a-z0-9_]{0,29}"
_PART = re.compile(rf"({_NAME})\.{_NAME}")


def _plugin_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ValueError(
            f"{quote(name)} is not the name of a plug-in, which has up to 30 small letters, digits "
            "and _"
        )
    return name


PluginName = Annotated[str, AfterValidator(_plugin_name)]
Versions = dict[PluginName, Annotated[str, Field(pattern=r"^[0-9A-Za-z.!+_-]{1,60}$")]]
"""The version of each plug-in, by its name."""


class PluginFault(Enum):
    """Why a plug-in cannot be used."""

    NOT_ALLOWED = auto()
    NOT_INSTALLED = auto()
    OTHER_VERSION = auto()
    BROKEN = auto()
    NOT_PRIVATE = auto()


class PluginError(InputError):
    """A plug-in cannot be used on this machine. Only its name and the fault may leave a site."""

    def __init__(self, plugin: str, fault: PluginFault, clause: str) -> None:
        super().__init__(f"The plug-in {plugin} {clause}")
        self.plugin = plugin
        self.fault = fault


@dataclass(frozen=True)
class PluginContents:
    """What an entry point gives. Authors make one with `corneafed.plugins.Plugin`."""

    parts: Mapping[str, object]  # by their whole names
    private: bool
    reads_models_of: tuple[str, ...]


_allowed: ContextVar[Collection[str] | None] = ContextVar("allowed", default=None)
# With its version at the time: an upgrade does not change the code of a running process.
_imported: dict[str, tuple[PluginContents, str]] = {}


@contextmanager
def only_plugins(names: Collection[str]) -> Iterator[None]:
    """Refuse every other plug-in within the block, as a site's policy requires."""
    token = _allowed.set(names)
    try:
        yield
    finally:
        _allowed.reset(token)


def plugin_of(name: object) -> str | None:
    """Return the plug-in that a task, reader or kind of this name would belong to, if any."""
    match = _PART.fullmatch(name) if isinstance(name, str) else None
    return match[1] if match else None


def version_of(plugin: str) -> str:
    """Return the version of the plug-in's package, without importing it."""
    _check_allowed(plugin)
    if plugin in _imported:
        return _imported[plugin][1]
    package = _entry_point(plugin).dist
    return package.version if package else "unknown"


def load_plugin(plugin: str) -> PluginContents:
    """Import the plug-in, once. Raises `PluginError`."""
    version = version_of(plugin)
    if plugin not in _imported:
        entry = _entry_point(plugin)
        try:
            _imported[plugin] = _checked(entry.load(), plugin), version
        except (Exception, SystemExit) as error:
            cause = f"{version} ({entry.value}) cannot be loaded. {type(error).__name__}: {error}"
            raise PluginError(plugin, PluginFault.BROKEN, cause) from error
    return _imported[plugin][0]


def require(versions: Mapping[str, str], *, private: bool = False) -> None:
    """Raise `PluginError` unless a job, `private` or not, can have these very versions here."""
    for plugin, wanted in versions.items():
        if (own := version_of(plugin)) != wanted:
            clause = f"has version {own} here, and the job was made with {wanted}."
            raise PluginError(plugin, PluginFault.OTHER_VERSION, clause)
        if not load_plugin(plugin).private and private:
            clause = "does not support differential privacy, so a job with an ε cannot use it."
            raise PluginError(plugin, PluginFault.NOT_PRIVATE, clause)


def require_for_model(versions: Mapping[str, str]) -> None:
    """Raise `PluginError` unless the plug-ins here give the features that trained a model."""
    for plugin, trained in versions.items():
        own = version_of(plugin)
        if trained not in (own, *load_plugin(plugin).reads_models_of):
            clause = f"has version {own} here, which cannot stand in for {trained}."
            raise PluginError(plugin, PluginFault.OTHER_VERSION, clause)


def plugin_parts(name: object, base: type) -> dict[str, Any]:
    """Return by name every `base`, class or instance, of the plug-in that `name` belongs to."""
    plugin = plugin_of(name)
    return {
        key: part
        for key, part in (load_plugin(plugin).parts if plugin else {}).items()
        if issubclass(part if isinstance(part, type) else type(part), base)
    }


def plugin_part(name: str, base: type, what: str) -> Any:
    """Return the one of `plugin_parts` with this name. `what` is the word for it, in errors."""
    plugin, parts = plugin_of(name), plugin_parts(name, base)
    if name not in parts:
        advice = suggestion(name, list(parts)) or f"; it has {', '.join(parts) or 'none'}"
        raise InputError(f"The plug-in {plugin} has no {what} {quote(name)}{advice}")
    return parts[name]


def _check_allowed(plugin: str) -> None:
    if (allowed := _allowed.get()) is not None and plugin not in allowed:
        clause = "is not allowed at this site. To allow it, list it under `plugins` in the policy."
        raise PluginError(plugin, PluginFault.NOT_ALLOWED, clause)


def _entry_point(plugin: str) -> EntryPoint:
    found = entry_points(group=ENTRY_POINTS, name=plugin)
    if not found:
        near = suggestion(plugin, sorted(entry_points(group=ENTRY_POINTS).names))
        raise PluginError(plugin, PluginFault.NOT_INSTALLED, f"is not installed{near or '.'}")
    if len(found) > 1:
        packages = " and ".join(sorted(each.dist.name for each in found if each.dist))
        clause = f"is ambiguous: {packages} each have one of that name. Uninstall all but one."
        raise PluginError(plugin, PluginFault.BROKEN, clause)
    return found[plugin]


def _checked(given: object, plugin: str) -> PluginContents:
    if not isinstance(given, PluginContents):
        raise TypeError("its entry point must name a corneafed.plugins.Plugin")
    for name in given.parts:
        if plugin_of(name) != plugin:
            raise ValueError(
                f"{name!r} must be named {plugin}.NAME, where NAME has up to 30 small letters, "
                "digits and _"
            )
    return given
