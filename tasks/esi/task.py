"""The ESI task: its target, its inputs and its reader."""

from collections.abc import Collection, Sequence
from types import MappingProxyType
from typing import cast

from corneafed.common.arrays import Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.inputs import Picture, input_names
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import save_summaries
from corneafed.data.form import EYE, Files
from corneafed.devices.casia2.device import SUFFIX
from corneafed.devices.casia2.export import REASONS, read_scans
from corneafed.devices.casia2.scan import GROUPS, SCAN, Scan
from corneafed.devices.casia2.settings import ScanSettings
from corneafed.tasks.base import Task, TaskRules
from corneafed.tasks.esi.network import StackedScan
from corneafed.tasks.esi.preview import slices
from corneafed.tasks.esi.reference import reference_scans
from corneafed.tasks.esi.shape import Traced


class Esi(Task):
    """Estimates the Casia2's Ectasia Screening Index, and its band, from a raw scan."""

    name = "esi"
    title = "Ectasia Screening Index"
    caution = "The model reproduces the Casia2's own score, which is not a diagnosis."
    columns = MappingProxyType({SCAN: Picture("Scan")})
    inputs = (SCAN, *GROUPS)
    form = (Files(SCAN, "Scan", "The .3dv and its .xpf together", most=2, named=SUFFIX), EYE)
    settings = ScanSettings
    reasons = REASONS
    kinds = (Traced, StackedScan)
    sources = MappingProxyType(dict.fromkeys(GROUPS, SCAN))
    targets = (
        Target(
            name="esi",
            classes={
                "none": "ESI 0 to 4: no ectasia pattern",
                "suspect": "ESI 5 to 29: a suspicion of ectasia",
                "ectasia": "ESI 30 to 95: clinical ectasia",
            },
            edges=(0, 5, 30, 95),
        ),
    )

    def recorded(self) -> Sequence[str]:
        return tuple(input_names(self.columns))

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return read_scans(
            ScanSettings(**dict(settings)), targets=targets, training=training, added=self.added
        )

    def measure(
        self,
        export: Export,
        settings: ExportSettings,
        inputs: Collection[str],
        resources: Resources,
    ) -> Export:
        scans = (cast(Scan, case.images[SCAN]) for case in export.cases if case.has(SCAN))
        save_summaries((scan.summary for scan in scans if scan.summary), resources.cache)
        return export

    def reference(self) -> Sequence[Case]:
        return reference_scans()

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        own = slices(cast(Scan, case.images[SCAN]), size) if case.has(SCAN) else {}
        return own | self.added_previews(case, size)


TASK = Esi()
