"""What a plug-in may add, checked as it is imported."""

import inspect
from typing import Any

from corneafed.common.plugin_loading import PluginContents
from corneafed.common.spec import Variant
from corneafed.devices.device_reader import DeviceReader
from corneafed.features.encoders import Encoder
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.server_optimisers import ServerOptimiser
from corneafed.studies.recipes import DEFAULT
from corneafed.tasks.base import Task, TaskRules

# No query and no learner: what leaves a site is decided by corneafed's own code alone.
_BASES = (Task, DeviceReader, Encoder, Architecture, ServerOptimiser, TaskRules)


class Plugin(PluginContents):
    """What a package adds to corneafed. Its entry point, in `corneafed.plugins`, names one.

    Parameters
    ----------
    *classes : type
        Subclasses of `Task`, `DeviceReader`, `Encoder`, `Architecture` or `ServerOptimiser`. The
        `name` or `kind` of each is PLUGIN.NAME, where PLUGIN is the entry point's name.
    private : bool, default=False
        The author's promise that differential privacy rests on: what each class makes of a case
        depends on that case alone, and no case makes it fail. Without it, private jobs refuse it.
    reads_models_of : tuple of str, default=()
        Earlier versions of the package, whose saved models get the same answers from this one.

    Examples
    --------
    >>> PLUGIN = Plugin(Redness, Hyperaemia, private=True)
    """

    def __init__(
        self, *classes: type, private: bool = False, reads_models_of: tuple[str, ...] = ()
    ) -> None:
        parts: dict[str, Any] = {}
        rules = [each.rules for each in map(_checked, classes) if issubclass(each, Task)]
        for each in dict.fromkeys([*classes, *(r for r in rules if r is not TaskRules)]):
            if (name := _name(each)) in parts:
                raise TypeError(f"two of its classes are named {name}")
            parts[name] = _task(each) if issubclass(each, Task) else each
        if isinstance(reads_models_of, str):
            raise TypeError("reads_models_of is a tuple of versions")
        super().__init__(parts, private, tuple(reads_models_of))


def _checked(given: Any) -> Any:
    if not (isinstance(given, type) and issubclass(given, _BASES)):
        bases = ", ".join(each.__name__ for each in _BASES)
        raise TypeError(f"{given!r} is not a subclass of any of {bases}")
    if inspect.isabstract(given):
        lacking = ", ".join(sorted(given.__dict__["__abstractmethods__"]))
        raise TypeError(f"{given.__name__} must define {lacking}")
    return given


def _name(cls: type) -> str:
    attribute = "kind" if issubclass(cls, Variant) else "name"
    if not isinstance(name := vars(cls).get(attribute), str):
        raise TypeError(f"{cls.__name__} needs its own `{attribute}`")
    return name


def _task(cls: type[Task]) -> Task:
    task = cls()
    for attribute in ("title", "caution", "targets", "inputs"):
        if not getattr(task, attribute, None):
            raise TypeError(f"{cls.__name__} needs `{attribute}`")
    if DEFAULT not in task.recipes():
        raise TypeError(f"{cls.__name__} needs a recipe {DEFAULT}.yaml, beside its module")
    return task
