"""The main table's rows, and what leave-one-site-out says of the headline."""

from corneafed.evaluation.analyses.scorecards import figure_names, scorecard
from corneafed.evaluation.results import (
    Approach,
    ApproachResult,
    Errors,
    Estimate,
    Scorecard,
    TaskResult,
    Withheld,
)
from corneafed.report.wording import capitalised, estimate_text, number

_NEEDS_RETRAINING = Withheld(
    why="This recipe would have to be trained again for each site. The fast recipe measures it."
)


def approaches(run: TaskResult, target: str) -> dict[str, ApproachResult | Withheld]:
    """The rows of the main table. There are none unless several sites trained the model."""
    if run.kind != "train" or len(run.sites) == 1:
        return {}
    analyses = run.analyses[target]
    if analyses.approaches:
        return analyses.approaches
    # Releases up to 0.3.0 stored these two, and no difference between them.
    left_out = analyses.without_site or _NEEDS_RETRAINING
    return {
        Approach.FEDERATED: _unpaired(scorecard(run.targets[target].overall)),
        Approach.WITHOUT_SITE: left_out if isinstance(left_out, Withheld) else _unpaired(left_out),
    }


def _unpaired(card: Scorecard) -> ApproachResult:
    return ApproachResult(patients=card.patients, figures=card.figures)


def without_site(run: TaskResult, target: str) -> ApproachResult | Withheld | None:
    return approaches(run, target).get(Approach.WITHOUT_SITE)


def site_effect(run: TaskResult, target: str) -> tuple[str, bool] | None:
    """Say how leave-one-site-out compares with the headline, and whether it is clearly worse."""
    left_out, result = without_site(run, target), run.targets[target]
    if left_out is None:
        return None
    if isinstance(left_out, Withheld):
        return (
            "Leave-one-site-out was not measured, so a new hospital may see worse figures than "
            f"these. {left_out.why}",
            False,
        )
    pairs = [
        (name, figure, difference)
        for name, figure, difference in zip(
            figure_names(result.target), left_out.figures, left_out.differences, strict=False
        )
        if figure and difference
    ]
    if not pairs:
        return None
    sign = -1 if result.target.numeric else 1  # an error is better when it is lower
    for name, figure, difference in pairs:
        if max(sign * difference.low, sign * difference.high) < 0 and _shows(difference):
            guessing = name == pairs[0][0] and _at_chance(run, target, figure)
            no_better = " That is not clearly better than guessing." if guessing else ""
            return (
                f"Leave-one-site-out is worse: at a site left out of training, {name} is "
                f"{number(figure.value)}, a change of {estimate_text(difference, signed=True)}."
                f"{no_better} A new hospital may see that.",
                True,
            )
    name, _, difference = pairs[0]
    better = min(sign * difference.low, sign * difference.high) > 0 and _shows(difference)
    return (
        f"Leave-one-site-out {'is better' if better else 'shows no clear change'}: at a site left "
        f"out of training, {name} changes by {estimate_text(difference, signed=True)}.",
        False,
    )


def _shows(difference: Estimate) -> bool:
    """Whether it is large enough to be seen in two decimals."""
    return round(difference.value, 2) != 0


def _at_chance(run: TaskResult, target: str, figure: Estimate) -> bool:
    overall = run.targets[target].overall
    if isinstance(overall, Errors):
        return overall.floor_mae is not None and figure.high >= overall.floor_mae
    return figure.low <= 1 / len(run.targets[target].target.classes)


def gain(run: TaskResult, target: str) -> str:
    """Say whether the federated model beat the sites' own. Empty if they were not compared."""
    alone, left_out = approaches(run, target).get(Approach.ALONE), without_site(run, target)
    worse = isinstance(left_out, ApproachResult) and left_out.verdict == "worse" and left_out
    if worse and (figure := worse.figures[0]) and _at_chance(run, target, figure):
        return (
            "No gain from joining is shown. At a site that it never saw, the federated model is "
            "not clearly better than guessing, so it may only have learned to tell sites apart."
        )
    if not isinstance(alone, ApproachResult) or alone.verdict is None:
        return ""
    return {
        "worse": "Over all the sites, the federated model did better than the sites' own models.",
        "better": "On their own patients, the sites' own models did better than the federated one. "
        "A site's own model can lean on its mix of cases, and may not carry to another hospital.",
        "same": "These patients do not tell the federated model from the sites' own models.",
    }[alone.verdict]


def row_notes(run: TaskResult, target: str) -> list[tuple[str, str]]:
    """Each note on the main table, after the names of the rows that it is about."""
    names: dict[str, list[str]] = {}
    for name, row in approaches(run, target).items():
        names.setdefault(row.why if isinstance(row, Withheld) else row.note, []).append(name)
    return [(capitalised("; ".join(rows)), note) for note, rows in names.items() if note]


def measured(run: TaskResult) -> set[str]:
    """The approaches that have figures for some target."""
    rows = (row for target in run.targets for row in approaches(run, target).items())
    return {name for name, row in rows if isinstance(row, ApproachResult)}
