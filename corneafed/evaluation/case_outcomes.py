"""What became of each case that a run opened with. It completes the patient flow."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.minimum.removals import REMOVALS, Removal
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

NO_LABEL, NOT_TESTED, SCORED = (
    "no label for this target",
    "used, but not in the test fold",
    "scored",
)
_OUTCOMES = (*map(str, Removal), NO_LABEL, NOT_TESTED, SCORED)


class CountCaseOutcomes(Statistic[dict[str, int]]):
    """Counts one target's cases by outcome. Each case has exactly one."""

    kind = "count_case_outcomes"

    target: str

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        unanswered = np.isnan(site.state[ENSEMBLE_PREDICTIONS][self.target][:, 0])
        outcomes = np.select(
            [~site.labelled(self.target), ~site.within(site.folding.scored), unanswered],
            [NO_LABEL, NOT_TESTED, str(Removal.UNANSWERED)],
            SCORED,
        )
        cases = [*site.state[REMOVALS], *zip(site.patients, outcomes, strict=True)]
        rows = [(patient, _OUTCOMES.index(outcome)) for patient, outcome in cases]
        patients, cells = np.array(rows, dtype=int).reshape(-1, 2).T
        return [Tally(patients, (cells,), (len(_OUTCOMES),))]

    def read(self, totals: Sequence[Floats]) -> dict[str, int]:
        return {name: round(n) for name, n in zip(_OUTCOMES, totals[0], strict=True) if n}
