"""The split and the scores that every side of a comparison shares."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from corneafed.api import SITES, SKEW
from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import Case, Target
from corneafed.data.exports.csv_output import write_csv
from corneafed.data.exports.export import Export
from corneafed.data.exports.images import ImageFile
from corneafed.simulation.partition import partition
from corneafed.studies.registry import task_named

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PARTS = 4  # one is held out
COMPARED = {  # by task: its images, and its targets
    "keratoconus": (MAPS, ("diagnosis",)),
    "ulcer": (("image",), ("pattern", "type")),
}


@dataclass(frozen=True)
class Exams:
    """Cases that have every image and label that a comparison uses."""

    task: str
    images: tuple[str, ...]
    targets: tuple[Target, ...]
    cases: tuple[Case, ...]

    def hold_out(self, seed: int = 0) -> tuple[Self, Self]:
        """Three quarters to train on and a quarter to score, by patient and stratified."""
        strata = [" ".join(case.labels[t.name] for t in self.targets) for case in self.cases]
        patients = [case.patient for case in self.cases]
        folds = StratifiedGroupKFold(PARTS, shuffle=True, random_state=seed)
        training, scored = next(folds.split(strata, strata, patients))
        return self._only(training), self._only(scored)

    def sites(self, seed: int = 0) -> list[Self]:
        """The sites that `corneafed simulate` makes of these exams by default."""
        export = Export(Path(), self.cases)
        shares = partition(export, self.targets[0], sites=SITES, skew=SKEW, seed=seed)
        return [
            self._only([row for row, case in enumerate(self.cases) if case.patient in share])
            for share in shares
        ]

    def write(self, folder: Path) -> Path:
        """Write these exams as an export in `folder`, and return the folder."""
        folder.mkdir(parents=True)
        rows = []
        for number, case in enumerate(self.cases):
            sources = {name: case.images[name].path for name in self.images}
            files = [f"{number}_{name}{source.suffix}" for name, source in sources.items()]
            for source, file in zip(sources.values(), files, strict=True):
                shutil.copyfile(source, folder / file)
            labels = [case.labels[target.name] for target in self.targets]
            rows.append([case.id, case.patient, *files, *labels])
        header = ["case", "patient", *self.images, *(target.name for target in self.targets)]
        write_csv(folder / "cases.csv", header, rows)
        return folder

    def truth(self, target: Target) -> np.ndarray:
        """Each case's class index, `(cases,)`."""
        return np.array([list(target.classes).index(c.labels[target.name]) for c in self.cases])

    def score(self, probabilities: Mapping[str, Floats]) -> dict[str, "HeldOutScores"]:
        """Each target's scores, from its probabilities, `(cases, classes)`."""
        return {
            target.name: HeldOutScores.of(
                self.truth(target), np.asarray(probabilities[target.name])
            )
            for target in self.targets
        }

    def _only(self, rows: Sequence[int]) -> Self:
        return replace(self, cases=tuple(self.cases[row] for row in rows))


@dataclass(frozen=True)
class HeldOutScores:
    """Balanced accuracy and one-against-rest AUC, both averaged over the classes that occur."""

    balanced_accuracy: float
    auc: float

    @classmethod
    def of(cls, truth: np.ndarray, probabilities: Floats) -> Self:
        present = np.unique(truth)
        recall = recall_score(truth, probabilities.argmax(axis=1), labels=present, average="macro")
        areas = [roc_auc_score(truth == each, probabilities[:, each]) for each in present]
        return cls(float(recall), float(np.mean(areas)))

    def __str__(self) -> str:
        return f"balanced accuracy {self.balanced_accuracy:.3f}, AUC {self.auc:.3f}"


def read_exams(name: str, data: Path) -> Exams:
    """Read the exams of the task `name`, from the export of that name in `data`."""
    if not (folder := data / name).is_dir():
        raise InputError(f"{folder} is absent. Give --data a folder with an export named {name}.")
    task, (images, labels) = task_named(name), COMPARED[name]
    targets = tuple(target for target in task.targets if target.name in labels)
    settings = task.settings(export=folder)
    cases = (
        task.read(settings, targets=targets, rules=task.rules(), training=True).validated().cases
    )
    for case in cases:
        files = all(isinstance(case.images.get(image), ImageFile) for image in images)
        if not files or len(case.labels) < len(targets):
            raise InputError(
                f"{folder}, {case.origin}: the stock recipe needs an image file for each of "
                f"{', '.join(images)}, and a label for {' and '.join(labels)}."
            )
    return Exams(name, images, targets, cases)
