"""One hospital's cases during one run, as queries see them."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme, fold_of
from corneafed.federation.run_state import RunState

PATIENTS = "patients"  # stands among the names of inputs for the patients themselves


class SiteContext:
    def __init__(
        self,
        cases: Sequence[Case],
        targets: Sequence[Target],
        resources: Resources,
        *,
        folding: FoldScheme,
        fold_key: bytes,
        minimum: int,
    ) -> None:
        self.targets = {target.name: target for target in targets}
        self.resources = resources
        self.state = RunState()
        self.folding = folding
        self.minimum = minimum
        self.cleared: set[str] = set()  # inputs whose pooled counts this site has accepted
        self.summed: set[str] = set()  # inputs that have entered a sum, and so may not change
        self._fold_key = fold_key
        self._numbers: dict[str, int] = {}
        self.replace(cases)

    def replace(self, cases: Sequence[Case]) -> None:
        self.cases = tuple(cases)
        self.patients: Ints = np.array([self.number(case.patient) for case in cases], dtype=int)
        self.folds: Ints = np.array([fold_of(c.patient, self._fold_key) for c in cases], dtype=int)
        self.training = self.within(self.folding.training)

    def number(self, patient: str) -> int:
        return self._numbers.setdefault(patient, len(self._numbers))

    def within(self, folds: Sequence[int]) -> Bools:
        return np.isin(self.folds, folds)

    def classes(self, target: str) -> Ints:
        """Each case's class by position. One past the last means unlabelled."""
        position = {name: index for index, name in enumerate(self.targets[target].classes)}
        labels = [case.labels.get(target, "") for case in self.cases]
        return np.array([position.get(label, len(position)) for label in labels], dtype=int)

    def labelled(self, target: str) -> Bools:
        return self.classes(target) < len(self.targets[target].classes)

    def values(self, target: str) -> Floats:
        return np.array([case.values.get(target, np.nan) for case in self.cases], dtype=float)
