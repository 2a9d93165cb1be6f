"""All that a plug-in imports. Each name is imported on first use; only layers load torch.

A plug-in is an installed package with an entry point in the group `corneafed.plugins`, which names
a `Plugin`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from corneafed.common.resources import Resources as Resources
    from corneafed.data.cases import Case as Case
    from corneafed.data.cases import ImageInput as ImageInput
    from corneafed.data.cases import Target as Target
    from corneafed.data.exports.inputs import Picture as Picture
    from corneafed.data.exports.quantities import Quantity as Quantity
    from corneafed.devices.device_reader import DeviceReader as DeviceReader
    from corneafed.devices.device_reader import ExamFileReader as ExamFileReader
    from corneafed.devices.device_reader import ReaderSettings as ReaderSettings
    from corneafed.features.encoders import Encoder as Encoder
    from corneafed.features.encoders import ImageEncoder as ImageEncoder
    from corneafed.learners.gradient.architecture import Architecture as Architecture
    from corneafed.learners.gradient.layers import Chain as Chain
    from corneafed.learners.gradient.layers import Heads as Heads
    from corneafed.learners.gradient.server_optimisers import ServerOptimiser as ServerOptimiser
    from corneafed.studies.plugin import Plugin as Plugin
    from corneafed.tasks.base import Task as Task
    from corneafed.tasks.base import TaskRules as TaskRules
    from corneafed.tasks.sheet_task import SheetTask as SheetTask

_MODULES = {
    "Plugin": "studies.plugin",
    "Task": "tasks.base",
    "TaskRules": "tasks.base",
    "SheetTask": "tasks.sheet_task",
    "DeviceReader": "devices.device_reader",
    "ExamFileReader": "devices.device_reader",
    "ReaderSettings": "devices.device_reader",
    "Encoder": "features.encoders",
    "ImageEncoder": "features.encoders",
    "Architecture": "learners.gradient.architecture",
    "Chain": "learners.gradient.layers",
    "Heads": "learners.gradient.layers",
    "ServerOptimiser": "learners.gradient.server_optimisers",
    "Case": "data.cases",
    "ImageInput": "data.cases",
    "Target": "data.cases",
    "Picture": "data.exports.inputs",
    "Quantity": "data.exports.quantities",
    "Resources": "common.resources",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(importlib.import_module(f"corneafed.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_MODULES)
