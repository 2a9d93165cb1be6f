import numpy as np
import pytest
from sklearn import metrics

from corneafed.common.spec import unpack
from corneafed.evaluation.analyses.sites import SiteFigures
from corneafed.evaluation.predictions import PREDICTIONS_WITHOUT_SITE
from corneafed.federation import secure_aggregation
from corneafed.federation.messages import Reply
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments, standardised_features
from corneafed.learners.closed_form.penalties import PENALTIES, SITE_LEFT_OUT
from corneafed.learners.closed_form.solver import Solver
from tests.evaluation.analyses.scored import ENSEMBLE, Given, cases_with, draw
from tests.support import Federation, blobs, columns, make_cases


def three_sites(width):
    features, labels, owners = blobs(np.random.default_rng(0), width=width, separation=0.5)
    cases = make_cases(features, labels, owners)
    shares = [[c for c, p in zip(cases, owners, strict=True) if p % 3 == n] for n in range(3)]
    return Federation(shares, ClosedForm(members={"all": columns(width)}))


@pytest.mark.parametrize("width", [6, 80])  # fewer features than a site has cases, and more
def test_leaving_a_site_out_equals_refitting_on_the_others(width):
    federation, encoder = three_sites(width), columns(width)
    federation.train()
    first, *others = federation.sites()
    query = SumMoments(
        encoder=encoder,
        scaler=federation.aggregator.sum(SumForScaler(encoder=encoder)),
        targets=("kind",),
    )
    moments = query.read([sum(each) for each in zip(*map(query.answer, others), strict=True)])
    _, standardised = standardised_features(first, encoder, query.scaler)
    left_out = first.state[SITE_LEFT_OUT]["all", "kind"].outputs
    for penalty, outputs in zip(PENALTIES * width, left_out, strict=True):
        weights, bias = Solver(moments).discriminant("kind", penalty)
        assert outputs[:, :3] == pytest.approx(
            (standardised @ weights + bias)[:, :3], abs=1e-3, rel=1e-4
        )


def test_only_the_predictions_of_left_out_sites_are_pooled():
    federation = three_sites(6)
    _, result = federation.train()
    truth = np.concatenate([site.classes("kind") for site in federation.sites()])
    outputs = np.vstack(
        [s.state[PREDICTIONS_WITHOUT_SITE]["kind"]["all"] for s in federation.sites()]
    )
    balanced, _ = result.analyses["kind"].without_site.figures
    assert balanced.value == pytest.approx(
        metrics.balanced_accuracy_score(truth, outputs.argmax(1))
    )
    assert [query.kind for query in federation.queries()].count("moments") == 1


def test_a_site_shows_its_own_figures_only_if_it_opts_in_and_has_ten_of_each_class():
    truth, outputs = draw(np.random.default_rng(0), 320, shares=(1 / 3,) * 3)
    cases = cases_with(outputs, truth)
    given = Given([cases[:100], cases[100:300], cases[300:]], opting=(0, 2))
    by_site = given.analyse().sites
    assert (by_site["site 1"], by_site["site 2"]) == (None, None)
    exact = metrics.balanced_accuracy_score(truth[:100], outputs[:100].argmax(axis=1))
    assert by_site["site 0"].figures[0].value == round(exact, 2)
    assert by_site["site 0"].patients is None


def test_own_figures_are_rounded_before_they_leave():
    truth, outputs = draw(np.random.default_rng(0), 100, shares=(1 / 3,) * 3)
    given = Given([cases_with(outputs, truth)], opting=(0,))
    given.aggregator.sum(SiteFigures(target="kind", scorer=ENSEMBLE.by_fold))
    sent = secure_aggregation.decode(unpack(Reply, given.replies[-1]).share.words)
    assert sent.all()
    assert sent == pytest.approx(sent.round(2), abs=1e-6)
