"""What the tasks that read a tomographer's maps and indices share."""

from collections.abc import Collection
from typing import ClassVar

from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import plugin_of, plugin_part
from corneafed.common.resources import Resources
from corneafed.common.text import quote
from corneafed.cornea.measurements import measurements_of
from corneafed.data.cases import Case, ImageInput
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.device_reader import DeviceReader
from corneafed.devices.pentacam.device import Pentacam
from corneafed.devices.pentacam.rejections import exam_rejections, unread_maps
from corneafed.tasks.base import Task


def reader_named(name: object) -> DeviceReader:
    """Return the reader that an export's `reader` names. By default it is the Pentacam's."""
    if name in (None, Pentacam.name):
        return Pentacam()
    if not plugin_of(name):
        raise InputError(
            f"There is no reader {quote(str(name))}. One is {Pentacam.name}, or a plug-in's, named "
            "PLUGIN.NAME."
        )
    return plugin_part(str(name), DeviceReader, "reader")()


def reader_of(settings: ExportSettings) -> DeviceReader:
    return reader_named(getattr(settings, "reader", None))


class TomographyTask(Task):
    """A task whose exams come through a `DeviceReader`, which each site chooses for itself."""

    settings: ClassVar[type[ExportSettings]] = Pentacam.settings

    def original(self, image: ImageInput) -> ImageInput:
        """A case's map as the reader made it, if the task has wrapped it."""
        return image

    def measure(
        self,
        export: Export,
        settings: ExportSettings,
        inputs: Collection[str],
        resources: Resources,
    ) -> Export:
        return reader_of(settings).measure(export, settings, inputs, resources, self.original)

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        own = exam_rejections(case, resources, original=self.original)
        return super().rejections(case, resources) | own

    def why_unanswered(self, case: Case, read: Collection[str], *, unfamiliar: bool) -> str | None:
        return unread_maps(case, read)

    def measurements(self, case: Case) -> dict[str, float]:
        return measurements_of(case)
