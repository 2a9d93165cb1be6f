"""The ulcer task: its targets, its input and its reader."""

from collections.abc import Mapping, Sequence

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.inputs import Picture, form_of
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.pictures import picture_fault
from corneafed.tasks.base import Task, TaskRules
from corneafed.tasks.ulcer.consistency import consistent
from corneafed.tasks.ulcer.enhancement import Enhanced
from corneafed.tasks.ulcer.fluorescein import not_fluorescein
from corneafed.tasks.ulcer.handcrafted import Handcrafted
from corneafed.tasks.ulcer.stain import Stain
from corneafed.tasks.ulcer.staining import Staining
from corneafed.tasks.ulcer.sustech import read_release
from corneafed.tasks.ulcer.tuning import EnhancedClassifier, UlcerSvm

_COLUMNS = {"image": Picture("Fluorescein photograph")}


class Ulcer(Task):
    """Classifies the pattern, type and grade of corneal staining in a fluorescein photo."""

    name = "ulcer"
    title = "Corneal ulcers"
    caution = "The outputs describe fluorescein staining, not its cause."
    columns = _COLUMNS
    inputs = tuple(_COLUMNS)
    form = form_of(_COLUMNS)
    kinds = (Handcrafted, Stain, Staining, Enhanced, EnhancedClassifier, UlcerSvm)
    # Neither "no ulcer" nor the most severe class is ever merged with a neighbour.
    targets = (
        Target(
            name="pattern",
            classes={
                "point": "Point-like staining, or none",
                "mixed": "Both points and flakes",
                "flaky": "Flakes with clear borders",
            },
        ),
        Target(
            name="type",
            classes={
                "0": "No ulcer of the epithelium",
                "1": "Micro punctate",
                "2": "Macro punctate",
                "3": "Coalescent macro punctate",
                "4": "A patch of 1 mm or more",
            },
            mergeable=("1", "2", "3"),
        ),
        Target(
            name="grade",
            classes={
                "0": "No ulcer",
                "1": "One peripheral quadrant",
                "2": "Two peripheral quadrants",
                "3": "Three or four peripheral quadrants",
                "4": "The central optical zone",
            },
            mergeable=("1", "2", "3"),
        ),
    )

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return read_release(
            settings, targets=targets, training=training, added=self.added
        ) or super().read(settings, targets=targets, rules=rules, training=training)

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        added = super().rejections(case, resources)
        if not isinstance(file := case.images.get("image"), ImageFile):
            return added
        fault = picture_fault(file, "fluorescein faults 1", not_fluorescein, resources.cache)
        return added | {"image": fault} if fault else added

    def reconciled(
        self, targets: Sequence[Target], fused: Mapping[str, Floats]
    ) -> dict[str, Floats]:
        return consistent(targets, fused)


TASK = Ulcer()
