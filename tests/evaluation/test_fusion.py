import numpy as np
import pytest

from corneafed.evaluation.fusion import Fusion, FusionSearch

OUTPUTS = {"a": np.array([[0.9, 0.1]]), "b": np.array([[0.4, 0.6]]), "c": np.array([[0.3, 0.7]])}
ROOTS = np.cbrt([0.9 * 0.4 * 0.3, 0.1 * 0.6 * 0.7])


@pytest.mark.parametrize(
    ("rule", "second"),
    [
        ("mean", 1.4 / 3),
        ("median", 0.6),
        ("product", ROOTS[1] / ROOTS.sum()),
        ("vote", (2 + 1.4 / 3) / 4),
    ],
)
def test_rules_by_hand(rule, second):
    assert Fusion(members=tuple("abc"), rule=rule)(OUTPUTS)[0] == pytest.approx(
        [1 - second, second]
    )


def test_a_tied_vote_goes_to_the_mean_probability():
    vote = Fusion(members=("a", "b"), rule="vote")
    assert vote(OUTPUTS).argmax() == 0
    assert vote(OUTPUTS | {"a": np.array([[0.55, 0.45]])}).argmax() == 1


@pytest.mark.parametrize("rule", ["mean", "median", "product", "vote"])
def test_a_case_that_lacks_a_member_is_fused_from_the_others(rule):
    lacking = OUTPUTS | {"a": np.full((1, 2), np.nan)}
    expected = Fusion(members=("b", "c"), rule=rule)(OUTPUTS)
    assert Fusion(members=tuple("abc"), rule=rule)(lacking) == pytest.approx(expected)
    assert Fusion(members=("a",), rule=rule)(lacking) == pytest.approx(expected)
    assert np.isnan(Fusion(members=("a",), rule=rule)({"a": lacking["a"]})).all()


def test_every_subset_competes_under_every_rule():
    assert len(FusionSearch().candidates(list("abcde"), numeric=False)) == 26 * 4 + 5
    assert len(FusionSearch().candidates(list("abc"), numeric=True)) == 4 * 2 + 3


def test_a_search_can_fix_the_size_and_a_member():
    candidates = FusionSearch(sizes=(3,), always=("e",), rules=("mean",)).candidates(
        list("abcde"), numeric=False
    )
    assert len(candidates) == 6
    assert all(len(each.members) == 3 and "e" in each.members for each in candidates)
