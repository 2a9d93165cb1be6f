"""The Pentacam, as a `DeviceReader`."""

from collections.abc import Collection, Mapping, Sequence

from corneafed.common.resources import Resources
from corneafed.data.cases import Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.export import Export
from corneafed.data.exports.quantities import Quantity
from corneafed.devices.device_reader import DeviceReader, Exams, Original
from corneafed.devices.pentacam.measuring import measure_exams
from corneafed.devices.pentacam.reader import ExamReader, read_exams
from corneafed.devices.pentacam.settings import PentacamSettings


class Pentacam(DeviceReader):
    """Reads screens, cropped maps, matrices and index tables, with or without a sheet."""

    name = "pentacam"
    settings = PentacamSettings

    def exams(
        self,
        settings: PentacamSettings,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target] = (),
    ) -> Exams:
        return ExamReader(settings, maps, numbers, targets)

    def read(
        self,
        settings: PentacamSettings,
        *,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target],
        training: bool,
        added: AddedColumns = NOTHING_ADDED,
    ) -> Export:
        return read_exams(
            settings, images=maps, numbers=numbers, targets=targets, training=training, added=added
        )

    def measure(
        self,
        export: Export,
        settings: PentacamSettings,
        inputs: Collection[str],
        resources: Resources,
        original: Original,
    ) -> Export:
        return measure_exams(export, settings, inputs, resources, original=original)
