"""The pooled figures of the sites' local baselines.

If few sites could train one, their pooled scores would be those sites' own. So they leave only if
the patients that they cover pass the minimum, at enough sites.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.evaluation.ensemble import DerivedOutputs, outputs_of
from corneafed.evaluation.predictions import PREDICTIONS_ALONE, eval_mask
from corneafed.federation.contributions import Tally, by_patient
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.cells import cell_of_class, size_of
from corneafed.federation.minimum.site import exposes
from corneafed.federation.query import Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

_ACCEPTED = StateKey[set[str]]("targets whose local baselines may be scored", set)
_TIE_BREAK = 1e-9


class Alone(DerivedOutputs):
    """The local baseline's predictions for every case that the ensemble answers.

    Where it has none, the site guesses: a class by a hash of the patient's id, or the mean
    value of its other patients. To leave such cases out would flatter working alone.
    """

    kind = "alone"

    def outputs(self, site: SiteContext, target: str) -> Floats:
        if target not in site.state[_ACCEPTED]:
            raise RefusedError(Refusal.MINIMUM)
        federated = outputs_of(self.by_fold, site, target)
        own = site.state[PREDICTIONS_ALONE].get(target, np.nan * federated)
        outputs = np.where(np.isnan(own), _guesses(site, target), own)
        return np.where(np.isnan(federated), np.nan, outputs)

    def scored(self, site: SiteContext, target: str) -> tuple[Bools, Bools]:
        """Masks `(cases,)` of the scored cases that the local baseline answers, and the rest."""
        federated = outputs_of(self.by_fold, site, target)
        cases = eval_mask(site, target, federated, site.folding.scored)
        lacking = np.isnan(site.state[PREDICTIONS_ALONE].get(target, np.nan * federated)[:, 0])
        return cases & ~lacking, cases & lacking


@dataclass(frozen=True)
class AloneCounts:
    """Whom the local baselines answer."""

    patients: Floats  # `(classes,)`
    sites: int  # that answer any case
    partial_sites: int  # those of them that have no patient of some class
    guessed: int  # cases


class CountAlone(Query[AloneCounts]):
    """Counts the patients and the sites behind the local baselines' figures."""

    kind = "count_alone"

    target: str
    scorer: Alone

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        answered, guessed = self.scorer.scored(site, self.target)
        target = site.targets[self.target]
        cells = cell_of_class(target)[site.classes(self.target)[answered]]
        tally = Tally(site.patients[answered], (cells,), (size_of(target),))
        patients = tally.once_per_patient().total()
        partial = patients.any() and not patients.all()
        return [patients, np.array([patients.any(), partial, guessed.sum()], dtype=float)]

    def read(self, totals: Sequence[Floats]) -> AloneCounts:
        return AloneCounts(totals[0], *map(round, totals[1]))


class CheckAlone(Query[bool]):
    """Asks whether the totals of `count` pass every site's minimum."""

    kind = "check_alone"

    count: CountAlone
    patients: Floats
    sites: int

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        own, _ = self.count.answer(site)
        fails = exposes(self.patients, own, site.minimum).any() or self.sites < site.minimum_sites
        if not fails:
            site.state[_ACCEPTED].add(self.count.target)
        return [np.array([fails], dtype=float)]

    def read(self, totals: Sequence[Floats]) -> bool:
        return self.sites > 0 and not totals[0].any()


def _guesses(site: SiteContext, name: str) -> Floats:
    target = site.targets[name]
    if not target.numeric:
        size = len(target.classes)
        drawn = [hashlib.sha256(case.patient.encode()).digest()[0] % size for case in site.cases]
        return 1 / size + _TIE_BREAK * (np.eye(size)[drawn] - 1 / size)
    known = np.column_stack([np.nan_to_num(site.values(name)), site.labelled(name)])
    patients, own = by_patient(site.patients, known)
    total, count = (own.sum(axis=0) - own[np.searchsorted(patients, site.patients)]).T
    middle = (target.edges[0] + target.edges[-1]) / 2
    return np.where(count > 0.5, total / np.maximum(count, 1), middle)[:, None]
