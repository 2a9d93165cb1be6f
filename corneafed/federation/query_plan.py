"""What an approved study may ask of a site, and the journal of what it has asked."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from corneafed.common.spec import Spec, digest_of
from corneafed.common.stored import StateError, write_state
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.cells import holds
from corneafed.federation.query import Notice, Query
from corneafed.federation.site_context import PATIENTS, SiteContext
from corneafed.federation.training_step import TrainingStep

Step = Query[object] | Notice

ANY = math.inf  # the limit of a step whose number follows from the data, or that a noise plan sets
# A resumed run asks again. On other hardware its unrounded weights differ in their last bits, so
# over all restarts a run may have this many times its limits. That never applies to `Query.once`.
_WITH_RESTARTS = 2
_COHORT = "patients with"


@dataclass(frozen=True)
class QueryPlan:
    """The steps that some work needs. Add two plans to allow both."""

    limits: Mapping[type[Spec], float] = field(default_factory=dict)  # by query or notice
    members: tuple[Spec, ...] = ()  # the encoders, networks and settings that the steps may name
    builds: tuple[type[Spec], ...] = ()  # encoders and networks that are made from those members

    def __add__(self, other: "QueryPlan") -> "QueryPlan":
        limits = {
            kind: self.limits.get(kind, 0) + other.limits.get(kind, 0)
            for kind in (*self.limits, *other.limits)
        }
        return QueryPlan(limits, (*self.members, *other.members), (*self.builds, *other.builds))


class QueryJournal:
    """Holds a run to its plan, across restarts. It stores only hashes.

    A step that repeats an earlier one, over the same patients, tells nothing new and is not counted
    again. That is how a run resumes.
    """

    def __init__(
        self,
        limits: Mapping[type[Spec], float],
        admits: Callable[[Step, SiteContext], bool],
        folder: Path | None,
    ) -> None:
        """`admits` judges a step's content. A private run has no `folder`, and counts nothing."""
        self._limits = limits
        self._admits = admits
        self._folder = folder
        self._entries: defaultdict[str, set[str]] = defaultdict(set)
        self._unsaved: list[tuple[str, str]] = []
        self._since_opening: set[tuple[str, str]] = set()
        self._counts: Counter[str] = Counter()  # of those
        for file in folder.glob("*.json") if folder else ():
            try:
                for key, digest in json.loads(file.read_bytes()):
                    self._entries[key].add(digest)
            except (ValueError, TypeError) as error:
                raise StateError(f"{file} is damaged, so its run cannot resume.") from error

    def admit(self, step: Step, site: SiteContext) -> None:
        """Count a step, or raise `RefusedError` if it is outside the plan."""
        limit = self._limits.get(type(step), 0)
        if not limit or not self._admits(step, site):
            raise RefusedError(Refusal.UNPLANNED)
        if self._folder is None or limit == ANY:
            return
        digest = _digest(step, site)
        is_new = (step.kind, digest) not in self._since_opening
        if is_new and self._counts[step.kind] >= limit:
            raise RefusedError(Refusal.UNPLANNED)
        for key in step.once_keys() if isinstance(step, Query) else ():
            self._enter(_hash(site.in_this_fit(key)), digest, 1, Refusal.REPEATED)
        self._enter(step.kind, digest, _WITH_RESTARTS * limit, Refusal.UNPLANNED)
        self._since_opening.add((step.kind, digest))
        self._counts[step.kind] += is_new

    def note_patients(self, query: Query[object], site: SiteContext) -> None:
        """Raise `RefusedError` if the run has summed these inputs over other patients before."""
        for name in {PATIENTS, *query.inputs()}:
            cohort = site.in_this_fit(name)
            if (_COHORT, cohort) not in self._since_opening:
                cases = [
                    (case.patient, sorted(case.labels.items()))
                    for case in site.cases
                    if holds(case, name)
                ]
                digest = _hash(json.dumps(sorted(cases)))
                self._enter(f"{_COHORT} {cohort}", digest, 1, Refusal.CHANGED)
                self._since_opening.add((_COHORT, cohort))

    def save(self) -> None:
        """Store what has been counted. Call this before an answer leaves."""
        if self._folder and self._unsaved:
            text = json.dumps(self._unsaved)
            write_state(self._folder / f"{_hash(text)}.json", text.encode())
        self._unsaved.clear()

    def _enter(self, key: str, digest: str, limit: float, refusal: Refusal) -> None:
        if digest not in self._entries[key]:
            if len(self._entries[key]) >= limit:
                raise RefusedError(refusal)
            self._entries[key].add(digest)
            self._unsaved.append((key, digest))


def _digest(step: Step, site: SiteContext) -> str:
    # The chunks of a training step are one answer.
    whole = step.model_copy(update={"start": 0}) if isinstance(step, TrainingStep) else step
    given = step.given(site) if isinstance(step, Query) else b""
    return _hash(site.in_this_fit((digest_of(whole) + given).hex()))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
