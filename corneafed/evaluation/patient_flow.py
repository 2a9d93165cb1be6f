"""How many patients and cases the sites hold, and how many cases were left out and why."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.out_of_distribution import Cause
from corneafed.evaluation.results import Flow
from corneafed.federation.contributions import Contributions, Rows, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

# For each excluded case: its patient, numbered as in `SiteContext.patients`, and the reason.
EXCLUSIONS = StateKey[list[tuple[int, str]]]("list of exclusions")
# For each case that a saved model was given: its patient, why it got no answer, if so, and whether
# an input was unfamiliar.
OUTCOMES = StateKey[list[tuple[int, Cause | None, bool]]]("outcomes of scoring", list)


class CountFlow(Statistic[Flow]):
    """Counts the usable patients and cases, and the excluded and unanswered cases by reason."""

    kind = "flow"
    counts_only = True
    blind_to_classes = True

    reasons: tuple[str, ...]

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        excluded = [(patient, self.reasons.index(why)) for patient, why in site.state[EXCLUSIONS]]
        patients, reasons = np.array(excluded, dtype=int).reshape(-1, 2).T
        outcomes = [(p, [*Cause, None].index(why), odd) for p, why, odd in site.state[OUTCOMES]]
        scored, causes, unfamiliar = np.array(outcomes, dtype=int).reshape(-1, 3).T
        distinct = np.unique(site.patients)
        return [
            Rows(distinct, np.ones(len(distinct))),
            Rows(site.patients, np.ones(len(site.patients))),
            Tally(patients, (reasons,), (len(self.reasons),)),
            Tally(scored, (causes,), (len(Cause) + 1,)),
            Rows(scored, unfamiliar.astype(float)),
        ]

    def read(self, totals: Sequence[Floats]) -> Flow:
        patients, cases, left_out, withheld, unfamiliar = (
            np.rint(total).astype(int).tolist() for total in totals
        )
        return Flow(
            patients=patients,
            cases=cases,
            left_out={why: n for why, n in zip(self.reasons, left_out, strict=True) if n},
            withheld={str(why): n for why, n in zip(Cause, withheld[:-1], strict=True) if n},
            unfamiliar=unfamiliar,
        )
