"""The local baseline, trained on one site's own patients, and the federated model's gain on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.folds import FoldScheme, choose
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.metrics import Z, wilson
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.evaluation.results import Estimate
from corneafed.features.encoders import Encoder
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import by_patient
from corneafed.federation.local_aggregator import LocalAggregator
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.gaps import Gaps, pair_query
from corneafed.learners.closed_form.learner import PenaltyLosses, UsePenalties, score_left_out
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments, standardised_features

FEWEST = 10  # patients needed to fit a local baseline, or to compare with it


@dataclass(frozen=True)
class FederationGain:
    """The federated model and the local baseline (`alone`), compared on one site's cases.

    The metric is balanced accuracy over the classes that the site has, or a numeric target's MAE.
    """

    cases: int
    patients: int
    federated: Estimate
    alone: Estimate | None = None
    gain: Estimate | None = None  # positive where the federated model is the better


def fit_local_baseline(site: SiteContext, encoders: Sequence[Encoder]) -> dict[str, Floats]:
    """Leave-one-patient-out predictions from the site's data alone, `(cases, outputs)` by target.

    They are the mean of a linear head on each encoder. This overwrites the site's folds and
    predictions, so call it only after the run has ended.
    """
    site.folding = FoldScheme()
    site.replace(site.cases)
    site.state.discard(PREDICTIONS)
    for number, encoder in enumerate(encoders):
        _fit_member(site, f"alone {number}", encoder)
    return {
        target: Fusion(members=tuple(by_member))(by_member)
        for target, by_member in site.state[PREDICTIONS].items()
    }


def federation_gain(
    site: SiteContext, target: str, cases: Bools, federated: Floats, alone: Floats | None
) -> FederationGain:
    """Compare the federated and local (`alone`) predictions, each `(cases, outputs)`.

    Both are scored on the cases in the mask `cases` that the local baseline answers. If that leaves
    too few patients, only the federated model is scored, on the whole mask.
    """
    both = cases & (alone is not None and ~np.isnan(alone[:, 0]))
    paired = alone is not None and len(set(site.patients[both])) >= FEWEST
    cases, numeric = both if paired else cases, site.targets[target].numeric
    patients, truth = site.patients[cases], site.classes(target)[cases]
    strata = np.zeros_like(truth) if numeric else truth

    def per_case(outputs: Floats) -> Floats:
        if numeric:
            return np.abs(outputs[cases, 0] - site.values(target)[cases])
        return (outputs[cases].argmax(axis=1) == truth).astype(float)

    def score(outputs: Floats) -> Estimate:
        value, variance = _balanced_mean(per_case(outputs), strata, patients)
        half = Z * variance**0.5
        if numeric:
            return Estimate(value=value, low=max(value - half, 0), high=value + half)
        low, high = wilson(value, variance, 1 / _one_more_case(strata, patients) ** 0.5)
        return Estimate(value=value, low=low, high=high)

    if alone is None or not paired:
        return FederationGain(len(patients), len(set(patients)), score(federated))
    gains = (per_case(federated) - per_case(alone)) * (-1 if numeric else 1)
    value, variance = _balanced_mean(gains, strata, patients)
    # Where the two agree on a small class, its cases show no variance, yet some exists.
    half = Z * (variance + (0 if numeric else _one_more_case(strata, patients))) ** 0.5
    gain = Estimate(value=value, low=value - half, high=value + half)
    return FederationGain(len(patients), len(set(patients)), score(federated), score(alone), gain)


def _fit_member(site: SiteContext, name: str, encoder: Encoder) -> None:
    aggregator = LocalAggregator(site)
    scaler = Scaler.side_by_side(
        [aggregator.sum(SumForScaler(encoder=part)) for part in parts_of(encoder)]
    )
    cases, standardised = standardised_features(site, encoder, scaler)
    width = standardised.shape[1]
    targets = tuple(
        target
        for target in site.targets
        if len(set(site.patients[cases][site.labelled(target)[cases]])) >= FEWEST
    )
    if not targets:
        return
    counting = pair_query(encoder, targets)
    gaps = Gaps(pairs=aggregator.sum(counting) if counting else {})
    if gaps.in_training(len(cases)):
        scores = scaler.scores(encoder.at(site)[cases])
    elif len(cases) < width:
        # Ridge depends only on inner products, so with few cases a QR factor replaces the features.
        scores = np.transpose(np.linalg.qr(standardised.T, "r"))
    else:
        scores = standardised
    query = SumMoments(encoder=encoder, scaler=scaler, targets=targets)
    moments = query.read(
        [each.total() for each in query.contributions(site, cases, np.nan_to_num(scores))]
    )
    score_left_out(site, name, moments, cases, scores, np.isfinite(scores), gaps, width=width)
    for target in targets:
        sizes = moments.sizes[target][:-1]
        weights = 1 / np.maximum(sizes, 1)
        _, by_fold = choose(
            aggregator.sum(PenaltyLosses(member=name, target=target, class_weights=weights))
        )
        aggregator.notify(UsePenalties(member=name, target=target, by_fold=by_fold))


def _balanced_mean(values: Floats, strata: Ints, patients: Ints) -> tuple[float, float]:
    """The mean of each stratum's mean, and its variance from each patient's influence."""
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    means = np.bincount(stratum, values) / sizes
    _, influence = by_patient(patients, (values - means[stratum]) / sizes[stratum] / len(sizes))
    count = len(influence)
    return float(means.mean()), float(influence @ influence * count / max(count - 1, 1))


def _one_more_case(strata: Ints, patients: Ints) -> float:
    """The variance that one contrary patient in each stratum would add."""
    sizes = np.array([len(set(patients[strata == each])) for each in set(strata)])
    return float((1 / (sizes * len(sizes)) ** 2).sum())
