"""How many patients and cases the sites hold, and how many cases were left out and why."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.results import Flow
from corneafed.federation.contributions import Contributions, Rows, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

# For each excluded case: its patient, numbered as in `SiteContext.patients`, and the reason.
EXCLUSIONS = StateKey[list[tuple[int, str]]]("list of exclusions")


class CountFlow(Statistic[Flow]):
    """Counts the usable patients and cases, and the excluded cases by reason."""

    kind = "flow"
    counts_only = True

    reasons: tuple[str, ...]

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        excluded = [(patient, self.reasons.index(why)) for patient, why in site.state[EXCLUSIONS]]
        patients, reasons = np.array(excluded, dtype=int).reshape(-1, 2).T
        distinct = np.unique(site.patients)
        return [
            Rows(distinct, np.ones(len(distinct))),
            Rows(site.patients, np.ones(len(site.patients))),
            Tally(patients, (reasons,), (len(self.reasons),)),
        ]

    def read(self, totals: Sequence[Floats]) -> Flow:
        patients, cases, left_out = (np.rint(total).astype(int).tolist() for total in totals)
        reasons = zip(self.reasons, left_out, strict=True)
        return Flow(patients=patients, cases=cases, left_out={why: n for why, n in reasons if n})
