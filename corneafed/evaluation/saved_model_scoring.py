"""Scoring a site's cases with a model that has been trained already."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.out_of_distribution import Cause, MemberPredictions
from corneafed.evaluation.patient_flow import OUTCOMES
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.federation.minimum.removals import Removal, remove
from corneafed.federation.minimum.site import reopen
from corneafed.federation.query import Notice
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import PATIENTS, SiteContext

FUSED = "the whole model"  # the member name under which the fused prediction is stored


class ScoringModel(Protocol):
    """The part of a saved model's interface that scoring needs."""

    def votes(self, cases: Sequence[Case], resources: Resources) -> MemberPredictions: ...

    def fuse(self, votes: MemberPredictions) -> dict[str, Floats]: ...


# Loads the model that the study names, whose files arrive only after the run has opened.
SAVED_MODEL = StateKey[Callable[[], ScoringModel]]("saved model")


@dataclass(frozen=True)
class _Scored:
    """What the model made of one case."""

    outputs: dict[str, dict[str, Floats]]  # by target and member, `(outputs,)`
    cause: Cause | None
    unfamiliar: bool


_SCORED = StateKey[dict[Hashable, _Scored]]("scored cases", dict)


class ScoreSavedModel(Notice):
    """Has each site predict its cases with the saved model, and keep the predictions.

    It may be sent again once cases have been left out, and predicts only those that have changed.
    """

    kind = "score_finished"
    dp_safe = True

    # Whether to leave out the cases that get no answer, so that the minimum applies to the rest.
    answered_only: bool = False

    def apply(self, site: SiteContext) -> None:
        model, known = site.state[SAVED_MODEL](), site.state[_SCORED]
        new = [case for case in site.cases if _key(case) not in known]
        votes = model.votes(new, site.resources)
        fused = model.fuse(votes)
        members = list(dict.fromkeys(name for of_target in votes.values() for name in of_target))
        for index, (case, cause) in enumerate(zip(new, votes.causes, strict=True)):
            outputs = {target: {FUSED: rows[index]} for target, rows in fused.items()}
            # A member is not scored where the model gives no answer.
            for target in () if cause else fused:
                outputs[target] |= {name: rows[index] for name, rows in votes[target].items()}
            unfamiliar = any(flags[index] for flags in votes.unfamiliar.values())
            known[_key(case)] = _Scored(outputs, cause, unfamiliar)
        if self.answered_only:
            reopen(site, PATIENTS)
            remove(site, (known[_key(case)].cause for case in site.cases), Removal.UNANSWERED)
        scored = [known[_key(case)] for case in site.cases]
        site.state[OUTCOMES] = [
            (int(patient), each.cause, each.unfamiliar)
            for patient, each in zip(site.patients, scored, strict=True)
        ]
        for target, rows in fused.items():
            missing = np.full(rows.shape[1], np.nan)
            site.state[PREDICTIONS][target] = {
                name: np.reshape(
                    [each.outputs[target].get(name, missing) for each in scored], (-1, len(missing))
                )
                for name in (*members, FUSED)
            }


def _key(case: Case) -> Hashable:
    return case.id, case.origin, frozenset(case.images), frozenset(case.numbers)
