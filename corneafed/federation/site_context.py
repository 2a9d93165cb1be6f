"""One site's cases and state during one run, as queries see them."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme, fold_of
from corneafed.federation.run_state import RunState

PATIENTS = "patients"  # a pseudo-input that every case has, for counting all patients
LAST_FIT = " (last fit)"  # ends the name of whatever belongs to one
# How many patients the difference between two targets' class sums must cover, by default. Two
# targets have hundreds of such differences, and leaving patients out to mend one creates others.
# With the full minimum, a federation of 150 patients can lose most of them.
MINIMUM_OVERLAP = 3


class SiteContext:
    """The data that queries and notices work on at a site.

    `patients` (each case's patient number), `folds` and `training` (whether a case is in a training
    fold) all have shape `(cases,)`.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        targets: Sequence[Target],
        resources: Resources,
        *,
        folding: FoldScheme,
        fold_key: bytes,
        minimum: int,
        minimum_overlap: int = MINIMUM_OVERLAP,
        minimum_sites: int = 1,
    ) -> None:
        self.targets = {target.name: target for target in targets}
        self.resources = resources
        self.state = RunState()
        self.folding = folding
        self.minimum = minimum
        self.minimum_overlap = min(minimum, minimum_overlap)
        self.minimum_sites = minimum_sites  # that must have a patient in the sums
        # By target, the class that each declared class has been merged into.
        self.merged = {target.name: {c: c for c in target.classes} for target in targets}
        self.large_enough: set[str] = set()  # inputs whose pooled counts this site has accepted
        self.cleared: set[str] = set()  # those whose differences from earlier runs have passed too
        self.summed: set[str] = set()  # inputs that have entered a sum, and so may not change
        self.first_fit: set[str] | None = None  # during a last fit, the inputs of the fit before
        self._fold_key = fold_key
        self._patient_numbers: dict[str, int] = {}
        self.edition = 0  # how often the cases have been replaced
        self.replace(cases)

    def replace(self, cases: Sequence[Case]) -> None:
        """Replace the run's cases, and recompute the arrays that describe them."""
        self.cases = tuple(cases)
        self.edition += 1
        self.patients: Ints = np.array([self.number(case.patient) for case in cases], dtype=int)
        self.folds: Ints = np.array([fold_of(c.patient, self._fold_key) for c in cases], dtype=int)
        self.training = self.within(self.folding.training)

    def in_this_fit(self, key: str) -> str:
        """Qualify the key of something that may happen once in a run, and once in its last fit."""
        return key if self.first_fit is None else key + LAST_FIT

    def number(self, patient: str) -> int:
        """Return a patient's number, which stays the same when the cases are replaced."""
        return self._patient_numbers.setdefault(patient, len(self._patient_numbers))

    def within(self, folds: Sequence[int]) -> Bools:
        """Return a `(cases,)` mask of the cases in these folds."""
        return np.isin(self.folds, folds)

    def classes(self, target: str) -> Ints:
        """Return each case's class index, `(cases,)`. One past the last means unlabelled."""
        position = {name: index for index, name in enumerate(self.targets[target].classes)}
        labels = [case.labels.get(target, "") for case in self.cases]
        return np.array([position.get(label, len(position)) for label in labels], dtype=int)

    def labelled(self, target: str) -> Bools:
        """Return a `(cases,)` mask of the cases that have a label for `target`."""
        return self.classes(target) < len(self.targets[target].classes)

    def values(self, target: str) -> Floats:
        """Return each case's value of a numeric target, `(cases,)`, with NaN if it has none."""
        return np.array([case.values.get(target, np.nan) for case in self.cases], dtype=float)
