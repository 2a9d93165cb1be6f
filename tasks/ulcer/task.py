from collections.abc import Sequence

from core.federation.cases import Target
from tasks.exports.cases import read_cases
from tasks.exports.export import Export
from tasks.exports.settings import ExportSettings
from tasks.form import Files
from tasks.task import Rules, Task
from tasks.ulcer.enhancement import Enhanced
from tasks.ulcer.handmade import Handmade
from tasks.ulcer.stain import Stain
from tasks.ulcer.sustech import read_release
from tasks.ulcer.tuning import EnhancedClassifier, UlcerSvm


class Ulcer(Task):
    name = "ulcer"
    title = "Corneal ulcers"
    caution = "The outputs describe fluorescein staining, not its cause."
    inputs = ("image",)
    form = (Files("image", "Fluorescein photograph"),)
    vocabulary = (Handmade, Stain, Enhanced, EnhancedClassifier, UlcerSvm)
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
        self, settings: ExportSettings, *, targets: Sequence[Target], rules: Rules, training: bool
    ) -> Export:
        return read_release(settings, targets=targets, training=training) or read_cases(
            settings, pictures=self.inputs, targets=targets, training=training
        )


TASK = Ulcer()
