"""Whether joining was worth it for one site, and when its patients are too few to say."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.cases import Target
from corneafed.federation.site_context import SiteContext
from corneafed.learners.local_baseline import FEWEST, FederationGain, federation_gain

Verdict = Literal["federated", "alone", "unclear", "neither learned", "alone lacks a class"]


@dataclass(frozen=True)
class ClassRow:
    """One label's scored cases at the site."""

    patients: int
    answers: list[int]  # the cases that the federated model put in each class
    measured: bool  # whether the figures include this class


@dataclass(frozen=True)
class LocalComparison:
    """A site's own figures for one target."""

    classes: dict[str, ClassRow]  # those that the site's scored cases have
    figures: FederationGain | None  # None if there are too few patients
    verdict: Verdict | None  # None if there is no model of the site's own to compare


def compare_locally(
    site: SiteContext, name: str, scored: Bools, federated: Floats, alone: Floats | None
) -> LocalComparison:
    """Compare predictions, each `(cases, outputs)`, on the cases in the mask `scored`.

    Balanced accuracy is over the classes with `FEWEST` patients, and needs two of them.
    """
    target, truth = site.targets[name], site.classes(name)
    size, answers = len(target.classes), answers_of(target, federated)

    def measurable(cases: Bools) -> Bools:
        if target.numeric:
            return cases & (len(set(site.patients[cases])) >= FEWEST)
        enough = [k for k in range(size) if len(set(site.patients[cases & (truth == k)])) >= FEWEST]
        return cases & np.isin(truth, enough) & (len(enough) > 1)

    cases = measurable(scored & (alone is not None and ~np.isnan(alone[:, 0])))
    if not cases.any():
        cases, alone = measurable(scored), None
    classes = {
        label: ClassRow(
            len(set(site.patients[own])),
            np.bincount(answers[own], minlength=size).tolist(),
            measured=bool(cases[own].any()),
        )
        for k, label in enumerate(target.classes)
        if (own := scored & (truth == k)).any()
    }
    figures = federation_gain(site, name, cases, federated, alone) if cases.any() else None
    if figures is None or figures.gain is None or figures.alone is None:
        return LocalComparison(classes, figures, None)
    measured, ahead = len(set(truth[cases])), figures.gain.low > 0
    winner = figures.federated if ahead else figures.alone
    verdict: Verdict = "federated" if ahead else "alone"
    if figures.gain.low <= 0 <= figures.gain.high:
        verdict = "unclear"
    elif not target.numeric and winner.low <= 1 / measured:  # as when it gives only one answer
        verdict = "neither learned"
    elif not target.numeric and not ahead and measured < size:
        verdict = "alone lacks a class"
    return LocalComparison(classes, figures, verdict)


def answers_of(target: Target, outputs: Floats) -> Ints:
    """The class or band that each case was put in, `(cases,)`."""
    if target.numeric:
        return np.searchsorted(target.edges[1:-1], outputs[:, 0], side="right")
    return outputs.argmax(axis=1)
