"""Why cases left a run after it had opened, so that the patient flow can account for them."""

from collections.abc import Iterable
from enum import StrEnum

from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext


class Removal(StrEnum):
    """The reasons, as the report gives them. Only their counts leave a site."""

    COPY = "the patient is also at another site"
    HELD_BACK = "held back, to differ enough from earlier runs"
    MINIMUM = "left out by the patient minimum"
    CLASS = "of a class that was not used"
    UNANSWERED = "no answer from the model"


# For each removed case: its patient, numbered as in `SiteContext.patients`, and the reason.
REMOVALS = StateKey[list[tuple[int, Removal]]]("list of removals", list)


def remove(site: SiteContext, out: Iterable[object], why: Removal) -> None:
    """Take cases out of the run. `out` is true for each of the site's cases that leaves."""
    cases = list(zip(site.cases, out, strict=True))
    site.state[REMOVALS] += [(site.number(case.patient), why) for case, gone in cases if gone]
    site.replace([case for case, gone in cases if not gone])
