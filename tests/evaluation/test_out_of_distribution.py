from types import SimpleNamespace

import numpy as np
import pytest

from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.studies.registry import task_named
from corneafed.studies.vouching import exclude_unfamiliar

KERATOCONUS = task_named("keratoconus")
# Four guarded members with a map each, one that reads all four, and one that reads an index.
READS = {name: (picture,) for name, picture in zip("abcd", KERATOCONUS.pictures, strict=True)}
READS |= {"s": KERATOCONUS.pictures, "i": ("kmax",)}


@pytest.mark.parametrize(
    ("present", "unfamiliar", "kept"),
    [
        ("abcdsi", "", "abcdsi"),
        ("abcds", "a", "bcds"),
        ("abcdsi", "ab", "i"),
        ("abs", "a", ""),
        ("abcd", "a", "bcd"),
        ("abcd", "abc", ""),
        ("s", "", "s"),
        ("", "", ""),
    ],
)
def test_unfamiliar_members_are_excluded_even_if_no_other_is_left(present, unfamiliar, kept):
    votes = MemberPredictions()
    votes["t"] = {name: np.full((1, 2), 0.5 if name in present else np.nan) for name in READS}
    votes.unfamiliar = {name: np.array([name in unfamiliar]) for name in "abcd"}
    members = {name: SimpleNamespace(inputs=lambda it=it: it) for name, it in READS.items()}
    exclude_unfamiliar(votes, members, KERATOCONUS)
    trusted = votes.trusted("t")
    assert "".join(name for name in trusted if not np.isnan(trusted[name]).any()) == kept
