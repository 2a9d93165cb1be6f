"""Whether a site's labels disagree with the model in a way that suggests a mix-up.

A site judges its own labels and keeps the details. Only the number of such sites is summed.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field
from scipy.special import ndtri

from corneafed.common.arrays import Floats, Ints
from corneafed.evaluation.ensemble import Scorer, outputs_of
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import ClassResult, NumberResult
from corneafed.federation.contributions import by_patient
from corneafed.federation.query import Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

_FEWEST = 5  # patients in a class, for it to be looked at
_FALSE_ALARMS = 0.002  # the most that each of the two tests has
_REVERSED = 0.35  # an AUC below this is not merely a poor one
_NEAR_CHANCE = 1 / 3  # of the way from chance to the figure of all the sites
_CLEAR = 2.0  # standard errors, for the lesser tests
_LEAST_PROBABILITY = 1e-6

# By target, each class's sensitivity over all the sites.
POOLED_SENSITIVITY = StateKey[dict[str, Floats]]("pooled sensitivity", dict)


@dataclass(frozen=True)
class MixUp:
    """What seems to be wrong with a site's labels.

    They are `swapped` if the model ranks two classes the wrong way round. Otherwise the site is
    near chance where others are not: `shifted` if the ranking is right, and `unrelated` if not.
    """

    kind: Literal["swapped", "shifted", "unrelated"]
    looks_like: dict[str, str]  # by label, the other class that its cases resemble


def find_mix_up(site: SiteContext, target: str, outputs: Floats) -> MixUp | None:
    """Compare a site's labels with predictions `(cases, outputs)` made without their patients."""
    classes = list(site.targets[target].classes)
    labels, scores = _scores(site, target, outputs)
    groups = {k: rows for k in range(len(classes)) if len(rows := scores[labels == k]) >= _FEWEST}
    if len(groups) < 2:
        return None
    pairs = list(itertools.combinations(groups, 2))
    areas, z_scores = np.array([_ranking(groups, *pair) for pair in pairs]).T

    def named(answers: Sequence[int]) -> dict[str, str]:
        return {classes[k]: classes[a] for k, a in zip(groups, answers, strict=True) if k != a}

    if ((areas < _REVERSED) & (z_scores < ndtri(_FALSE_ALARMS / len(pairs)))).any():
        from scipy.optimize import linear_sum_assignment

        _, best = linear_sum_assignment([it.mean(axis=0) for it in groups.values()], maximize=True)
        first, second = (classes[k] for k in pairs[z_scores.argmin()])
        return MixUp("swapped", named(best.tolist()) or {first: second, second: first})
    pooled = site.state[POOLED_SENSITIVITY].get(target)
    if pooled is None or not _alone_at_chance(groups, pooled):
        return None
    if z_scores.sum() / len(pairs) ** 0.5 < _CLEAR:
        return MixUp("unrelated", {})
    commonest = [int(np.bincount(rows.argmax(axis=1)).argmax()) for rows in groups.values()]
    return MixUp("shifted", named(commonest))


class CountMixUps(Query[int]):
    """Counts the sites whose labels seem mixed up. Each adds 0 or 1, under its mask."""

    kind = "count_mix_ups"

    target: str
    scorer: Scorer
    sensitivity: tuple[float, ...] = Field(min_length=2)  # by class, over all the sites

    @classmethod
    def of(cls, result: ClassResult | NumberResult, scorer: Scorer) -> Self:
        performance = result.ensemble.bands if isinstance(result, NumberResult) else result.ensemble
        confusion = np.array(performance.confusion)
        # Rounded, so that a run which resumes on other hardware asks the same again.
        sensitivity = np.rint(20 * confusion.diagonal() / confusion.sum(axis=1).clip(1)) / 20
        return cls(target=result.target.name, scorer=scorer, sensitivity=sensitivity.tolist())

    def once(self) -> str:
        """Asked again with other sensitivities, it would give a site's own figure."""
        return f"mix-ups of {self.target}"

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        site.state[POOLED_SENSITIVITY][self.target] = np.array(self.sensitivity)
        outputs = outputs_of(self.scorer, site, self.target)
        scored = eval_mask(site, self.target, outputs, site.folding.scored)
        enough = len(set(site.patients[scored])) >= site.minimum
        return [np.array([enough and find_mix_up(site, self.target, outputs) is not None], float)]

    def read(self, totals: Sequence[Floats]) -> int:
        return round(totals[0].item())


def _scores(site: SiteContext, target: str, outputs: Floats) -> tuple[Ints, Floats]:
    """A row for each label of each patient: the label, and mean scores `(rows, classes)`.

    The highest score is the model's answer. Fellow eyes are merged, as they are not independent.
    """
    cases, definition = eval_mask(site, target, outputs, site.folding.scored), site.targets[target]
    if definition.numeric:
        scores = (outputs[cases] - definition.edges[:-1]).cumsum(axis=1)
    else:
        scores = np.log(outputs[cases].clip(_LEAST_PROBABILITY))
    size = len(definition.classes)
    pairs = site.patients[cases] * size + site.classes(target)[cases]
    keys, sums = by_patient(pairs, np.column_stack([np.ones(len(scores)), scores]))
    return keys % size, sums[:, 1:] / sums[:, :1]


def _ranking(groups: dict[int, Floats], first: int, second: int) -> tuple[float, float]:
    """The AUC between two classes, and its Mann-Whitney z-score."""
    lower, upper = (np.sort(groups[k][:, second] - groups[k][:, first]) for k in (first, second))
    below = (np.searchsorted(lower, upper) + np.searchsorted(lower, upper, side="right")) / 2
    area, (n, m) = float(below.mean()) / len(lower), (len(lower), len(upper))
    return area, (area - 0.5) / ((n + m + 1) / (12 * n * m)) ** 0.5


def _alone_at_chance(groups: dict[int, Floats], pooled: Floats) -> bool:
    """Whether the site's balanced accuracy is near chance, and surely below that of all sites.

    Its plain accuracy must be below theirs too. A model that has only learnt which class is common
    at which site is at chance in each, through no fault of their labels.
    """
    sizes = np.array([len(rows) for rows in groups.values()])
    own = np.array([np.mean(rows.argmax(axis=1) == k) for k, rows in groups.items()])
    everyone, chance = pooled[list(groups)], 1 / len(pooled)
    error = (0.25 / sizes).sum() ** 0.5 / len(sizes)  # at most, as is the next
    plain_error = (0.25 / sizes.sum()) ** 0.5
    return bool(
        own.mean() <= chance + _NEAR_CHANCE * (everyone.mean() - chance)
        and (own - everyone).mean() < ndtri(_FALSE_ALARMS) * error
        and np.average(own - everyone, weights=sizes) < -_CLEAR * plain_error
    )
