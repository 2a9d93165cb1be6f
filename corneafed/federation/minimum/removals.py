"""Why cases left a run after it had opened, so that the patient flow can account for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from corneafed.data.cases import Case, Target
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


@dataclass(frozen=True)
class Offered:
    """A run's cases and classes before the minimum changed any, which a last fit starts from."""

    cases: tuple[Case, ...]
    targets: dict[str, Target]
    removals: tuple[tuple[int, Removal], ...]

    def restore(self, site: SiteContext) -> None:
        site.targets = self.targets
        site.merged = {name: {c: c for c in each.classes} for name, each in self.targets.items()}
        site.state[REMOVALS] = list(self.removals)
        site.replace(self.cases)


OFFERED = StateKey[Offered]("cases before the minimum")  # absent while it has changed nothing
