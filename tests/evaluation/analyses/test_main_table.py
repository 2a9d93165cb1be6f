from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from corneafed.data.cases import Target
from corneafed.evaluation.analyses.alone import Alone
from corneafed.evaluation.analyses.detection import CountFlagged
from corneafed.evaluation.analyses.paired import Alongside, paired_differences
from corneafed.evaluation.analyses.scorecards import scorecards
from corneafed.evaluation.analyses.sites import WithoutSite
from corneafed.evaluation.analyses.subgroups import Split, Within
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.evaluation.predictions import PREDICTIONS_WITHOUT_SITE
from corneafed.evaluation.results import Approach
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.learners.closed_form.learner import ClosedForm
from tests.evaluation.analyses.scored import ENSEMBLE, Given, cases_with, thirds
from tests.support import CLASSES, TARGET, Federation, blobs, columns, make_cases

TWO = Target(name="kind", classes=dict.fromkeys("ab", ""))
NUMBER = Target(name="kind", classes=dict.fromkeys("ab", ""), edges=(-50, 0, 50))


def rows_of(federation):
    return federation.train()[1].analyses["kind"].approaches


def differences(target, cases, other):
    """Of the predictions `other`, less those that the cases hold."""
    given = Given(thirds(cases), target=target)
    for site in given.sites():
        rows = other[[int(case.id.split()[1]) for case in site.cases]]
        site.state[PREDICTIONS_WITHOUT_SITE].add("kind", "only", rows)
    scorer = WithoutSite(by_fold=ENSEMBLE.by_fold)
    return paired_differences(given.aggregator, {0: (target, scorer)})[0]


def standard_error(estimate):
    """Without the allowance for cross-validation."""
    return (estimate.high - estimate.low) / 2 / 1.959964 / 1.5**0.5


def two_scorers(rng, count):
    truth = rng.integers(0, 2, count)
    first = truth + rng.normal(size=count)
    scores = 1 / (1 + np.exp(0.5 - np.array([first, first + rng.normal(size=count)])))
    return truth, *(np.column_stack([1 - each, each]) for each in scores)


def test_each_site_alone_is_the_recipe_run_at_each_site_and_pooled_by_counts():
    features, labels, owners = blobs(np.random.default_rng(0), patients=150, separation=0.6)
    cases = make_cases(features, labels, owners)
    shares = [[c for c, p in zip(cases, owners, strict=True) if p % 3 == n] for n in range(3)]
    learner = ClosedForm(members={"first": columns(3), "second": columns(3, start=3)})
    truth, outputs = [], []
    for share in shares:
        single = Federation([share], learner)
        single.train()
        truth += single.sites()[0].classes("kind").tolist()
        outputs += single.sites()[0].state[ENSEMBLE_PREDICTIONS]["kind"].tolist()
    rows = rows_of(Federation(shares, learner))
    alone, federated = rows[Approach.ALONE], rows[Approach.FEDERATED]
    balanced = metrics.balanced_accuracy_score(truth, np.argmax(outputs, axis=1))
    auc = metrics.roc_auc_score(truth, outputs, multi_class="ovr")
    assert [each.value for each in alone.figures] == pytest.approx([balanced, auc], abs=2e-3)
    for own, other, difference in zip(
        alone.figures, federated.figures, alone.differences, strict=True
    ):
        assert difference.value == pytest.approx(own.value - other.value)


@pytest.mark.parametrize(("by_site", "by_class", "verdict"), [(3, 0, "worse"), (0, 1.5, "same")])
def test_leaving_a_site_out_shows_when_only_the_site_predicts_the_label(by_site, by_class, verdict):
    rng, shares = np.random.default_rng(0), []
    for site in range(3):
        truth = np.repeat(range(3), np.roll([70, 10, 10], site))
        features = rng.normal(size=(90, 6)) + by_class * np.eye(6)[truth]
        features[:, 5] += by_site * site
        shares.append(make_cases(features, np.array(CLASSES)[truth]))
    rows = rows_of(Federation(shares))
    without_site = rows[Approach.WITHOUT_SITE]
    assert rows[Approach.FEDERATED].figures[0].low > 0.55
    assert without_site.verdict == verdict
    assert (without_site.figures[0].low < 1 / 3) == ("chance" in without_site.note) == bool(by_site)


def test_a_paired_auc_has_delongs_variance():
    truth, first, second = two_scorers(np.random.default_rng(0), 300)
    balanced, auc = differences(TWO, cases_with(first, truth), second)
    wins = [(s[truth == 1, 1, None] > s[truth == 0, 1]) * 1.0 for s in (second, first)]
    gain = wins[0] - wins[1]
    delong = sum(gain.mean(axis).var() / gain.shape[1 - axis] for axis in (0, 1)) ** 0.5
    assert (auc.value, standard_error(auc)) == pytest.approx((gain.mean(), delong), rel=0.02)
    scores = [metrics.balanced_accuracy_score(truth, s.argmax(1)) for s in (second, first)]
    assert balanced.value == pytest.approx(scores[0] - scores[1])


def test_a_fellow_eye_is_not_a_new_patient_and_only_shared_cases_are_compared():
    truth, first, second = two_scorers(np.random.default_rng(0), 150)
    once = differences(TWO, cases_with(first, truth), second)
    eyes = np.tile(np.arange(150), 3)  # in thirds, so a patient's cases stay at one site
    other = np.vstack([second, second, np.full_like(second, np.nan)])
    twice = differences(
        TWO, cases_with(np.vstack([first, first, second]), truth[eyes], eyes), other
    )
    for a, b in zip(once, twice, strict=True):
        assert (a.value, a.low) == pytest.approx((b.value, b.low))


def test_paired_errors_equal_scikit_learns_and_the_jackknife():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 10, 300)
    first, second = (values + rng.normal(0, spread, 300) for spread in (2, 3))
    cases = cases_with(first[:, None], (values >= 0) * 1, values=[{"kind": v} for v in values])
    found = differences(NUMBER, cases, second[:, None])
    errors = np.abs([second - values, first - values])
    for estimate, metric, power in zip(
        found, (metrics.mean_absolute_error, metrics.root_mean_squared_error), (1, 2), strict=True
    ):
        assert estimate.value == pytest.approx(metric(values, second) - metric(values, first))
        without = (((errors**power).sum(axis=1, keepdims=True) - errors**power) / 299) ** (
            1 / power
        )
        jackknife = (299 * (without[0] - without[1]).var()) ** 0.5
        assert standard_error(estimate) == pytest.approx(jackknife, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0, 1])
def test_like_sites_are_seldom_said_to_differ(signal):
    differs = []
    for seed in range(100):
        rng = np.random.default_rng(1000 + seed)
        shares = [
            make_cases(rng.normal(size=(50, 6)) + signal * np.eye(6)[t], np.array(CLASSES)[t])
            for t in rng.integers(0, 3, (3, 50))
        ]
        rows = rows_of(Federation(shares))
        differs.append([rows[a].verdict != "same" for a in (Approach.WITHOUT_SITE, Approach.ALONE)])
    without_site, alone = np.mean(differs, axis=0)
    assert without_site <= 0.1
    assert signal or alone <= 0.1  # with a signal, a site alone really is worse


def test_no_new_query_gives_a_subgroup_finer_bins():
    subgroup = Within(by_fold=ENSEMBLE.by_fold, split=Split(factor="sex"), group=0)
    with pytest.raises(ValueError, match="cannot be paired"):
        Alongside(by_fold=ENSEMBLE.by_fold, other=subgroup)
    with pytest.raises(ValueError, match="Risks"):
        CountFlagged(target="kind", scorer=subgroup, thresholds=(0.5,))


def sites_of(*sizes):
    rng = np.random.default_rng(0)
    return [
        make_cases(rng.normal(size=(n, 6)) + 3 * np.eye(6)[np.arange(n) % 3], (CLASSES * n)[:n])
        for n in sizes
    ]


def test_a_site_too_small_to_train_guesses():
    rows = rows_of(Federation(sites_of(45, 45, 9, 9, 9), minimum=10))
    alone = rows[Approach.ALONE]
    assert alone.patients == rows[Approach.FEDERATED].patients
    assert "a guess: 27." in alone.note
    assert alone.verdict == "worse"


def test_one_site_s_own_baseline_is_neither_reported_nor_released():
    federation = Federation(sites_of(60, 9, 9, 9, 9), minimum=10)
    for site in federation.sites():
        site.minimum_sites = 3
    _, result = federation.train()
    assert "Too few sites" in result.analyses["kind"].approaches[Approach.ALONE].why
    scorer = Alone(by_fold=(result.targets["kind"].fusion,) * 5)
    with pytest.raises(RefusedError) as caught:
        scorecards(federation.aggregator, {0: (TARGET, scorer)})
    assert caught.value.refusal is Refusal.MINIMUM


def test_a_numeric_target_has_every_row():
    shares = [
        [
            replace(
                c, values={"kind": (v := 5 * c.numbers["x0"] - 4)}, labels={"kind": "ab"[v >= 0]}
            )
            for c in share
        ]
        for share in sites_of(30, 30, 4, 1)
    ]
    rows = rows_of(Federation(shares, targets=(NUMBER,)))
    assert "mean value: 5." in rows[Approach.ALONE].note
    assert rows[Approach.ALONE].differences[0].value > 0
    assert rows[Approach.WITHOUT_SITE].patients == 65


@pytest.mark.parametrize(("sites", "epsilon", "why"), [(1, None, "one site"), (2, 3, "budget")])
def test_an_absent_row_says_why(sites, epsilon, why):
    learner = ClosedForm(members={"all": columns(6)})
    learner = learner.with_dp(Budget(epsilon=epsilon)) if epsilon else learner
    rows = rows_of(Federation(sites_of(*[30] * sites), learner, epsilon=epsilon))
    assert list(rows) == [Approach.ALONE, Approach.FEDERATED, Approach.WITHOUT_SITE]
    assert why in rows[Approach.ALONE].why
    assert why in rows[Approach.WITHOUT_SITE].why
