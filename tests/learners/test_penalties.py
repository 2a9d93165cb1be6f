from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from corneafed.data.cases import Target
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.penalties import UsePenalties
from tests.support import Federation, columns, make_cases

PAIR = Target(name="kind", classes={"a": "", "b": ""})
NUMBER = Target(name="kind", classes={"a": "", "b": ""}, edges=(0, 50, 100))


@pytest.mark.parametrize("target", [PAIR, NUMBER], ids=["classes", "number"])
def test_folds_with_different_penalties_pool_to_the_auc_of_the_saved_model(target, monkeypatch):
    """The one input ranks the cases the same at any penalty, so only the pooling can lose."""
    options = 10 if target.numeric else 110
    by_fold = np.linspace(0, options - 1, 5).astype(int)
    monkeypatch.setattr(
        "corneafed.learners.closed_form.penalties.choose", lambda _: (by_fold[2], by_fold)
    )
    rng, truth = np.random.default_rng(0), np.arange(240) % 2
    features = np.full((240, 9), np.nan)
    features[:, 0] = np.repeat([44, 52, 44, 52], 60) + 2 * truth + rng.uniform(-0.1, 0.1, 240)
    cases = [
        replace(case, values={"kind": 25 + 50 * label})
        for case, label in zip(
            make_cases(features, np.array(["a", "b"])[truth]), truth, strict=True
        )
    ]
    federation = Federation(
        [cases[start : start + 60] for start in range(0, 240, 60)],
        ClosedForm(members={"all": columns(9)}),
        targets=(target,),
    )
    notices, notify = [], federation.aggregator.notify
    monkeypatch.setattr(
        federation.aggregator, "notify", lambda it: (notices.append(it), notify(it))
    )
    result = federation.train()[1].targets["kind"]
    assert [len(set(it.by_fold)) for it in notices if isinstance(it, UsePenalties)] == [5]
    for found in (result.ensemble, result.members["all"]):
        auc = (found.decision if target.numeric else found).auc
        assert auc.value == pytest.approx(roc_auc_score(truth, features[:, 0]), abs=0.01)


def test_intervals_are_wider_where_patients_trained_each_other_and_there_is_no_signal():
    rng = np.random.default_rng(0)
    cases = make_cases(rng.normal(size=(300, 6)), rng.choice(["a", "b"], 300))
    federation = Federation([cases[start::3] for start in range(3)], targets=(PAIR,))
    found = federation.train()[1].targets["kind"].ensemble.accuracy
    binomial = 2 * 1.96 * (0.25 / 300) ** 0.5
    assert (found.high - found.low) / binomial == pytest.approx(2**0.5, abs=0.12)
