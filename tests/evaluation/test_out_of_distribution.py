import numpy as np
import pytest

from corneafed.evaluation.out_of_distribution import MemberPredictions


@pytest.mark.parametrize(
    ("present", "unfamiliar", "kept"),
    [
        ("abcds", "", "abcds"),
        ("abcds", "a", "bcds"),
        ("abcds", "ab", "s"),
        ("abs", "a", "s"),
        ("abcd", "a", "bcd"),
        ("abcd", "abc", "abcd"),
        ("s", "", "s"),
        ("", "", ""),
    ],
)
def test_unfamiliar_members_are_excluded_unless_no_other_is_left(present, unfamiliar, kept):
    votes = MemberPredictions()
    votes["t"] = {name: np.full((1, 2), 0.5 if name in present else np.nan) for name in "abcds"}
    votes.unfamiliar = {name: np.array([name in unfamiliar]) for name in "abcd"}
    trusted = votes.trusted("t")
    assert "".join(name for name in trusted if not np.isnan(trusted[name]).any()) == kept
