"""The local baseline, trained on one site's own patients, and the federated model's gain on it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.ensemble import calibrate_ensembles, choose_ensembles, outputs_of
from corneafed.evaluation.fusion import FusionSearch
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.metrics import Z, wilson
from corneafed.evaluation.predictions import PREDICTIONS, PREDICTIONS_ALONE
from corneafed.evaluation.results import Estimate
from corneafed.features.encoders import FEATURES, Encoder
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import by_patient
from corneafed.federation.local_aggregator import LocalAggregator
from corneafed.federation.minimum.coordinator import CellCounts
from corneafed.federation.minimum.site import CountPatients
from corneafed.federation.query import Notice
from corneafed.federation.run_state import RunState
from corneafed.federation.site_context import PATIENTS, SiteContext
from corneafed.learners.closed_form.gaps import Gaps, pair_query
from corneafed.learners.closed_form.learner import score_left_out
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments, standardised_features
from corneafed.learners.closed_form.penalties import use_best_penalties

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


class TrainAlone(Notice):
    """Has each site follow the run's recipe on its own patients, for the main table."""

    kind = "train_alone"

    members: dict[str, Encoder] = Field(max_length=12)  # as many as `ClosedForm` may have
    fusion: FusionSearch

    def apply(self, site: SiteContext) -> None:
        site.state[PREDICTIONS_ALONE] = _fit(site, self.members, self.fusion)


def fit_local_baseline(site: SiteContext, encoders: Sequence[Encoder]) -> dict[str, Floats]:
    """Leave-one-patient-out predictions from the site's data alone, `(cases, outputs)` by target.

    They are those of the run's main table. If it had none, they are the mean of a linear head on
    each encoder.
    """
    if PREDICTIONS_ALONE in site.state:
        return site.state[PREDICTIONS_ALONE]
    members = {str(number): encoder for number, encoder in enumerate(encoders)}
    return _fit(site, members, FusionSearch(rules=("mean",), sizes=(len(members),)))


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


def _fit(
    run: SiteContext, members: Mapping[str, Encoder], search: FusionSearch
) -> dict[str, Floats]:
    site = copy.copy(run)  # so that the run keeps its own folds and predictions
    site.folding, site.state = FoldScheme(), RunState()
    site.state[FEATURES] = run.state[FEATURES]
    site.replace(site.cases)
    aggregator, of = LocalAggregator(site), (PATIENTS,)
    counts = aggregator.sum(CountPatients(targets=tuple(site.targets), of=of))
    cell_counts = CellCounts(tuple(site.targets.values()), of, counts, {}, (), minimum=0)
    context = FitContext(cell_counts, site.folding, site.resources, seed=0)
    for name, encoder in members.items():
        _fit_member(site, context, name, encoder)
    trained = {target: tuple(site.state[PREDICTIONS].get(target, ())) for target in site.targets}
    ensembles = choose_ensembles(aggregator, context, trained, search)
    return {
        target: outputs_of(ensemble.by_fold, site, target)
        for target, ensemble in calibrate_ensembles(aggregator, context, ensembles).items()
    }


def _can_learn(site: SiteContext, target: str, cases: Ints) -> bool:
    cases = cases[site.labelled(target)[cases]]
    several = site.targets[target].numeric or len(set(site.classes(target)[cases])) > 1
    return several and len(set(site.patients[cases])) >= FEWEST


def _fit_member(site: SiteContext, context: FitContext, name: str, encoder: Encoder) -> None:
    aggregator = LocalAggregator(site)
    scaler = Scaler.side_by_side(
        [aggregator.sum(SumForScaler(encoder=part)) for part in parts_of(encoder)]
    )
    cases, standardised = standardised_features(site, encoder, scaler)
    width = standardised.shape[1]
    targets = tuple(target for target in site.targets if _can_learn(site, target, cases))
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
    weights = {(name, target): context.class_weights(target) for target in targets}
    use_best_penalties(aggregator, weights, site.targets)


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
