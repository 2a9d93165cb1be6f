from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.federation.minimum.coordinator import suppress_small_cells
from tests.support import TARGET, Federation, make_cases

GRADE = Target(name="grade", classes=dict.fromkeys("01234", ""), mergeable=("1", "2", "3"))


def count_cells(labels_by_site, targets=(TARGET,), values=None):
    cases_by_site = [
        make_cases(np.ones((len(labels), 1)) if values is None else values[site], list(labels))
        for site, labels in enumerate(labels_by_site)
    ]
    federation = Federation(cases_by_site, targets=targets, minimum=10)
    return suppress_small_cells(federation.aggregator, targets, ["x0"], minimum=10), federation


def grades(*sites):
    return [[{"grade": grade} for grade in site] for site in sites]


def test_small_parts_of_a_large_class_all_count():
    cell_counts, _ = count_cells(["a" * 5 + "b" * 5 + "c" * 5] * 3)
    assert cell_counts.patients("kind").tolist() == [15, 15, 15]
    assert cell_counts.notes == ()


def test_a_few_patients_beside_one_large_site_are_left_out():
    common = "a" * 10 + "b" * 10
    cell_counts, _ = count_cells([common + "c" * 30, common + "c" * 4, common + "c" * 5])
    assert cell_counts.patients("kind").tolist() == [30, 30, 30]
    assert "fewer than 10 patients of class c left those patients out" in cell_counts.notes[0]


def test_a_tiny_class_is_merged_with_its_smaller_neighbour_and_an_empty_one_is_named():
    common = "1" * 20 + "2" * 8 + "4" * 20
    cell_counts, _ = count_cells(grades(common + "333", common + "3", common), [GRADE])
    assert list(cell_counts.targets[0].classes) == ["1", "2+3", "4"]
    assert cell_counts.patients("grade").tolist() == [60, 28, 60]
    assert cell_counts.renamed["grade"]["3"] == "2+3"
    assert "class 0" in cell_counts.notes[0]
    assert "2 and 3 were merged" in cell_counts.notes[1]


def test_a_tiny_class_that_may_not_be_merged_is_dropped():
    common = "1" * 20 + "4" * 20
    cell_counts, _ = count_cells(grades(common + "000", common, common), [GRADE])
    assert list(cell_counts.targets[0].classes) == ["1", "4"]


def test_unlabelled_is_a_class():
    full = [{"kind": kind, "grade": grade} for kind, grade in ["a1", "b4"] * 10]
    cell_counts, _ = count_cells([[*full, {"kind": "a"}], full, full], [TARGET, GRADE])
    assert cell_counts.patients("kind").tolist() == [30, 30]
    assert any("class unlabelled" in note for note in cell_counts.notes)


def test_two_targets_that_nearly_coincide_do_not_give_away_the_exceptions():
    agreeing = [
        {"kind": kind, "grade": grade} for kind, grade in ["a0", "b1", "b4", "c1", "c4"] * 10
    ]
    exception = {"kind": "a", "grade": "1"}
    cell_counts, _ = count_cells([[*agreeing, exception], agreeing, agreeing], [TARGET, GRADE])
    assert cell_counts.patients("kind").tolist() == [30, 60, 60]
    assert "kind and grade nearly coincide" in cell_counts.notes[-1]
    cell_counts, _ = count_cells([agreeing + [exception] * 5] * 3, [TARGET, GRADE])
    assert cell_counts.patients("kind").tolist() == [45, 60, 60]


def test_an_input_that_few_patients_have_is_suppressed_but_the_patients_stay():
    values = np.full((3, 20, 1), np.nan)
    values[0, :3] = 1
    cell_counts, federation = count_cells(["ab" * 10] * 3, values=values)
    assert cell_counts.patients("kind").tolist() == [30, 30]
    assert cell_counts.patients("kind", "x0").tolist() == [0, 0]
    assert not any(case.numbers for case in federation.sites()[0].cases)


def test_both_eyes_of_a_patient_count_once():
    cases = make_cases(np.ones((24, 1)), ["a"] * 12 + ["b"] * 12, np.arange(24) // 2)
    with pytest.raises(InputError, match="Too few patients"):
        suppress_small_cells(
            Federation([cases], minimum=10).aggregator, [TARGET], ["x0"], minimum=10
        )


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_whatever_a_site_subtracts_none_or_ten_patients_remain(seed, sites):
    rng = np.random.default_rng(seed)
    labels = [
        [
            {"kind": rng.choice(list("abc"), p=mix)}
            | ({"grade": rng.choice(list("01234"))} if rng.random() < 0.95 else {})
            for _ in range(rng.integers(100 if site == 0 else 0, 150))
        ]
        for site, mix in enumerate(rng.dirichlet([0.5] * 3, sites))
    ]
    values = [np.where(rng.random((len(s), 1)) < rng.random() ** 2, 1, np.nan) for s in labels]
    cell_counts, federation = count_cells(labels, [TARGET, GRADE], values)
    for target in cell_counts.targets:
        for needed in (set(), {"x0"}):
            by_site = [
                Counter(c.labels.get(target.name) for c in site.cases if needed <= set(c.numbers))
                for site in federation.sites()
            ]
            pooled = sum(by_site, Counter())
            assert all(n >= 10 for part in [Counter(), *by_site] for n in (pooled - part).values())


def test_a_numeric_target_keeps_the_patients_of_a_small_band():
    scale = Target(name="grade", classes=dict.fromkeys("012", ""), edges=(0, 1, 2, 3))
    cell_counts, _ = count_cells(grades("0" * 20 + "1" * 20, "0" * 9 + "2", "0" * 9 + "1"), [scale])
    assert cell_counts.patients("grade").tolist() == [38, 21, 1]
    assert cell_counts.notes == ()
    cell_counts, _ = count_cells(grades("0" * 20, "012", "01"), [scale])
    assert cell_counts.patients("grade").tolist() == [20, 0, 0]


def test_a_refusal_names_the_rule_that_large_enough_classes_broke():
    with pytest.raises(InputError, match=r"18 a, 12 b, 15 c.*the other sites must also hold"):
        count_cells(["a" * 9 + "b" * 6 + "c" * 7] * 2 + ["c"])
