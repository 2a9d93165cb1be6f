import numpy as np
import pytest
from sklearn import metrics

from corneafed.evaluation.analyses.subgroups import Split, Within
from corneafed.evaluation.classification import EvalSlice, Tabulate
from corneafed.evaluation.results import Withheld
from corneafed.federation.messages import Refusal, RefusedError
from tests.evaluation.analyses.scored import ENSEMBLE, Given, cases_with, draw, thirds
from tests.support import CLASSES

COUNT = 450
TRUTH, OUTPUTS = draw(np.random.default_rng(0), COUNT, shares=(1 / 3,) * 3)
SEXES = np.array(["female", "male"], dtype=object)[np.arange(COUNT) % 2]
AGES = np.random.default_rng(1).uniform(12, 55, COUNT)


def given(**fields):
    return Given(thirds(cases_with(OUTPUTS, TRUTH, **fields)), minimum=10)


def within(split, bins=10):
    scorer = Within(by_fold=ENSEMBLE.by_fold, split=split, group=0)
    return Tabulate(view=EvalSlice(target="kind", scorer=scorer, classes=CLASSES, bins=bins))


def test_subgroups_equal_scikit_learn_on_their_own_cases():
    subgroups = given(age=AGES, sex=SEXES).analyse().subgroups
    assert list(subgroups["age"]) == ["under 25", "25 to 39", "40 and over"]
    for card, inside in (
        (subgroups["sex"]["male"], SEXES == "male"),
        (subgroups["age"]["25 to 39"], (AGES >= 25) & (AGES < 40)),
    ):
        truth, outputs, (balanced, auc) = TRUTH[inside], OUTPUTS[inside], card.figures
        assert card.patients == inside.sum()
        assert balanced.value == pytest.approx(
            metrics.balanced_accuracy_score(truth, outputs.argmax(1))
        )
        exact = metrics.roc_auc_score(truth, outputs, multi_class="ovr")
        assert auc.value == pytest.approx(exact, abs=0.035)  # ten bins


def test_what_nobody_records_is_not_called_withheld():
    assert given(sex=SEXES).analyse().subgroups["age"] is None


def test_a_group_that_is_small_beyond_one_site_is_withheld():
    at_first_site = np.arange(COUNT) % 3 == 0
    sexes = np.where(at_first_site | (np.arange(COUNT) < 9), "female", "male")
    assert np.bincount(TRUTH[sexes == "female"]).min() > 30
    federation = given(sex=sexes)
    assert isinstance(federation.analyse().subgroups["sex"], Withheld)
    with pytest.raises(RefusedError) as refused:
        federation.aggregator.sum(within(Split(factor="sex")))
    assert refused.value.refusal is Refusal.MINIMUM


def test_a_few_patients_in_no_group_cannot_be_had_by_subtraction():
    sexes = SEXES.copy()
    sexes[:3] = None
    subgroups = given(sex=sexes).analyse().subgroups["sex"]
    assert list(subgroups) == ["female, or not recorded", "male"]
    assert sum(card.patients for card in subgroups.values()) == COUNT


def test_a_site_refuses_a_second_split_of_one_factor_and_finer_bins():
    federation = given(age=AGES)
    federation.analyse()
    federation.aggregator.sum(within(Split(factor="age", cuts=(25, 40))))
    with pytest.raises(RefusedError):
        federation.aggregator.sum(within(Split(factor="age", cuts=(30,))))
    with pytest.raises(ValueError, match="10 bins at most"):
        within(Split(factor="age", cuts=(25, 40)), bins=11)
