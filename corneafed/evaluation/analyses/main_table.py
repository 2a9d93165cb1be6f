"""The main table: each way of training beside the federated model, on the same patients."""

from collections.abc import Sequence
from typing import Literal

from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.analyses.alone import AloneCounts
from corneafed.evaluation.analyses.paired import Differences
from corneafed.evaluation.analyses.scorecards import scorecard
from corneafed.evaluation.results import (
    Analyses,
    Approach,
    ApproachResult,
    ClassResult,
    NumberResult,
    Scorecard,
    Withheld,
)

ONE_SITE = "The run had only one site."
WITHHELD_FOR_DP = Withheld(
    why="It would have taken privacy budget from the model and its main figures."
)


def why_no_other_rows(*, private: bool, sites: int, folding: FoldScheme) -> Withheld | None:
    """Why a training run has only the federated row. None if it has the others too."""
    if sites == 1:
        return Withheld(why=ONE_SITE)
    if private:
        return WITHHELD_FOR_DP
    why = (
        "This recipe is scored on a test fold, and would have to be trained again for each site. "
        "The fast recipe gives this row."
    )
    return Withheld(why=why) if folding.holds_out else None


def with_federated_only(
    analyses: Analyses, result: ClassResult | NumberResult, why: Withheld
) -> Analyses:
    return analyses.model_copy(update={"approaches": main_table(result, why, why)})


def main_table(
    result: ClassResult | NumberResult,
    alone: ApproachResult | Withheld,
    without_site: ApproachResult | Withheld,
) -> dict[str, ApproachResult | Withheld]:
    """The rows of a training run, in order. A simulation adds one more."""
    federated = ApproachResult(**dict(scorecard(result.overall)))
    rows = {
        Approach.ALONE: alone,
        Approach.FEDERATED: federated,
        Approach.WITHOUT_SITE: without_site,
    }
    return {str(approach): row for approach, row in rows.items()}


def compared(
    target: Target, card: Scorecard, differences: Differences, notes: Sequence[str] = ()
) -> ApproachResult:
    """A row, with its differences from the federated model."""
    return ApproachResult(
        **dict(card),
        differences=differences,
        verdict=verdict(target, differences),
        note=" ".join(notes),
    )


def verdict(target: Target, differences: Differences) -> Literal["better", "worse", "same"] | None:
    """Judge by balanced accuracy or MAE alone, so that one test is made, at the 5% level."""
    if (first := differences[0]) is None:
        return None
    if first.low <= 1e-9 and first.high >= -1e-9:
        return "same"
    return "better" if (first.value > 0) != target.numeric else "worse"


def row_alone(
    target: Target,
    card: Scorecard | None,
    differences: Differences,
    counts: AloneCounts,
    *,
    minimum: int,
) -> ApproachResult | Withheld:
    """The row of the local baselines. `card` is None if they failed the minimum."""
    if card is None:
        return Withheld(
            why="Too few sites could train a model of their own. Their pooled figures would single "
            f"out a site, or fewer than {minimum} patients of a class."
        )
    notes = []
    if counts.guessed:
        guess = "its mean value" if target.numeric else "a guess"
        notes.append(
            f"Cases scored by {guess}: {counts.guessed}. Their own site had too few patients, or "
            "too few classes, to train a model for them."
        )
    if counts.partial_sites:
        notes.append(
            f"Sites with no patient of some class: {counts.partial_sites}. Their own models never "
            "give that class, which helps them here, and would not on such a patient."
        )
    return compared(target, card, differences, notes)


def row_without_site(
    result: ClassResult | NumberResult, card: Scorecard, differences: Differences
) -> ApproachResult | Withheld:
    if not card.patients:
        return Withheld(why="No patient could be scored without their own site's data.")
    notes = []
    if missing := result.overall.patients - card.patients:
        notes.append(
            f"Patients who are not in this row, since no other site has their inputs: {missing}. "
            "The differences are on the others."
        )
    balanced, classes = card.figures[0], len(result.target.classes)
    if isinstance(result, ClassResult) and balanced and balanced.low <= 1 / classes:
        notes.append(
            "At a site that it had not learnt from, the model was not shown to beat chance "
            f"({1 / classes:.2f})."
        )
        if balanced.high < 1 / classes:
            notes.append(
                "A figure below chance is usual when a model has learnt each site's case mix, "
                "since a site's commonest class is then rare at the others."
            )
    return compared(result.target, card, differences, notes)
