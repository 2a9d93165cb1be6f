"""A federation whose one member's predictions are chosen by the test."""

from dataclasses import replace

import numpy as np

from corneafed.data.folds import FOLDS, FoldScheme
from corneafed.evaluation.analyses.analysis import ScoredEnsemble, analyse
from corneafed.evaluation.analyses.sites import SITE_POSITION, SitePosition
from corneafed.evaluation.classification import evaluate_classes
from corneafed.evaluation.ensemble import Ensemble
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.predictions import PREDICTIONS, softmax
from corneafed.evaluation.regression import evaluate_numbers
from corneafed.federation.minimum.coordinator import suppress_small_cells
from tests.support import CLASSES, TARGET, Federation, make_cases

ALONE = Fusion(members=("only",))
ENSEMBLE = Ensemble(("only",), (), ALONE, (ALONE,) * FOLDS)


def draw(rng, count, *, shares=(0.6, 0.3, 0.1), apart=1.5):
    """True classes, and their exact posterior probabilities under equal priors."""
    truth = rng.choice(3, count, p=shares)
    return truth, softmax(apart * (rng.normal(size=(count, 3)) + apart * np.eye(3)[truth]))


def cases_with(outputs, truth, patients=None, **fields):
    cases = make_cases(outputs, np.array(CLASSES)[truth], patients)
    return [replace(c, **{k: v[i] for k, v in fields.items()}) for i, c in enumerate(cases)]


class Given(Federation):
    """A federation that takes each case's numbers as its one member's predictions."""

    def __init__(self, shares, *, target=TARGET, minimum=1, opting=()):
        super().__init__(shares, targets=(target,), minimum=minimum)
        self.target = target
        cell_counts = suppress_small_cells(self.aggregator, [target], [], minimum=minimum)
        self.context = FitContext(cell_counts, FoldScheme(), self.resources, 0)
        for number, site in enumerate(self.sites()):
            rows = [list(case.numbers.values()) for case in site.cases]
            site.state[PREDICTIONS].add(target.name, "only", np.array(rows))
            site.state[SITE_POSITION] = SitePosition(number, len(shares), opts_in=number in opting)

    def analyse(self, *, ensemble=ENSEMBLE, prevalence=None, flag=None):
        name = self.target.name
        evaluate = evaluate_numbers if self.target.numeric else evaluate_classes
        self.result = evaluate(self.aggregator, [self.target], {name: ensemble})[name]
        scored = {name: ScoredEnsemble(self.result, ensemble.by_fold, prevalence, flag)}
        return analyse(
            self.aggregator, scored, sites=self.names, minimum=self.minimum, leaves_sites_out=False
        )[name]

    def folds(self):
        """The fold of each case, in the order in which the cases were made."""
        by_index = {
            int(case.id.split()[1]): fold
            for site in self.sites()
            for case, fold in zip(site.cases, site.folds, strict=True)
        }
        return np.array([by_index[index] for index in sorted(by_index)])


def thirds(cases):
    return [cases[start::3] for start in range(3)]
