from collections.abc import Sequence
from typing import cast

from core.arrays import Pixels
from core.federation.cases import Case, Target
from tasks.esi.device import SUFFIX
from tasks.esi.export import REASONS, read_scans
from tasks.esi.network import StackedScan
from tasks.esi.preview import slices
from tasks.esi.reference import reference_scans
from tasks.esi.scan import GROUPS, SCAN, Scan
from tasks.esi.settings import ScanSettings
from tasks.esi.shape import Traced
from tasks.exports.export import Export
from tasks.exports.settings import ExportSettings
from tasks.form import EYE, Files
from tasks.task import Rules, Task


class Esi(Task):
    name = "esi"
    title = "Ectasia Screening Index"
    caution = "The model reproduces the Casia2's own score, which is not a diagnosis."
    inputs = (SCAN, *GROUPS)
    form = (Files(SCAN, "Scan", "The .3dv and its .xpf together", most=2, named=SUFFIX), EYE)
    settings = ScanSettings
    reasons = REASONS
    vocabulary = (Traced, StackedScan)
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
        return (SCAN,)

    def read(
        self, settings: ExportSettings, *, targets: Sequence[Target], rules: Rules, training: bool
    ) -> Export:
        return read_scans(ScanSettings(**dict(settings)), targets=targets, training=training)

    def reference(self) -> Sequence[Case]:
        return reference_scans()

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        return slices(cast(Scan, case.pictures[SCAN]), size)


TASK = Esi()
