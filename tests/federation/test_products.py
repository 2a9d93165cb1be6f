"""No entry of a sum of products, or of a sum of colours, covers only a few patients."""

from dataclasses import replace

import numpy as np

from corneafed.data.cases import Case, Target
from corneafed.evaluation.appearance import CountColours, SumAppearance
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.products import TOGETHER
from tests.support import TARGET, Federation


def site(count=40, **columns):
    """Each column is a function of the patient's number, and None where they lack it."""
    return [
        Case(
            *[str(n)] * 3,
            numbers={k: v for k, value in columns.items() if (v := value(n)) is not None},
            labels={"kind": "ab"[n % 2]},
        )
        for n in range(count)
    ]


def after_the_minimum(cases, *groups, target=TARGET):
    federation = Federation(cases, targets=[target], minimum=10)
    for each in federation.sites():
        each.state[TOGETHER] = groups
    inputs = [name for group in groups for name in group]
    suppress_small_cells(federation.aggregator, [target], inputs, minimum=10)
    return [each.cases for each in federation.sites()]


def having(sites, *names):
    return [sum(all(map(case.has, names)) for case in cases) for cases in sites]


def test_a_pair_is_held_to_the_minimum_as_each_site_sees_it_and_only_in_one_matrix():
    def overlapping(both):
        return site(x=lambda n: n if n < 20 + both else None, y=lambda n: n if n >= 20 else None)

    cases = [overlapping(15), overlapping(2), overlapping(0)]
    assert having(after_the_minimum(cases, ["x", "y"]), "x", "y") == [15, 0, 0]
    assert having(after_the_minimum(cases, ["x"], ["y"]), "x", "y") == [15, 2, 0]
    assert having(after_the_minimum([overlapping(5)] * 3, ["x", "y"]), "x", "y") == [5, 5, 5]


def test_the_values_of_a_category_do_not_add_up_to_all_patients_but_one():
    def smoking(first):
        levels = {
            "smoker=no": lambda n: 1 if first <= n < 20 else None,
            "smoker=yes": lambda n: 1 if n >= 20 else None,
        }
        return site(x=float, **levels)

    sites = after_the_minimum(
        [smoking(1), smoking(0), smoking(0)], ["x", "smoker=no", "smoker=yes"]
    )
    assert having(sites, "x") == [39, 40, 40]


def test_a_site_leaves_out_a_number_that_only_a_few_of_its_patients_vary_in():
    def flagged(few):
        return site(x=float, flag=lambda n: float(n >= few))

    cases = [flagged(1), flagged(0), flagged(0)]
    assert having(after_the_minimum(cases, ["x", "flag"]), "flag") == [0, 40, 40]
    assert having(after_the_minimum(cases, ["x"], ["flag"]), "flag") == [40, 40, 40]  # a count
    assert having(after_the_minimum([flagged(5)] * 3, ["x", "flag"]), "flag") == [40, 40, 40]


def test_the_one_patient_whose_target_is_not_zero_is_left_out():
    scale = Target(name="kind", classes=dict.fromkeys("ab", ""), edges=(0, 1, 9))
    cases = [[replace(case, values={"kind": 0}) for case in site(x=float)] for _ in range(3)]
    cases[0][1] = replace(cases[0][1], values={"kind": 7})
    assert having(after_the_minimum(cases, ["x"], target=scale)) == [39, 40, 40]


class Plain:
    def __init__(self, *colour):
        self.colour = colour

    def digest(self):
        return f"plain {self.colour}"

    def pixels(self, size, crop=None):
        return np.full((size, size, 3), self.colour, dtype=np.uint8)


def test_one_picture_s_colour_is_in_no_sum_and_what_is_kept_is_rounded():
    cases = [replace(c, images={"map": Plain(100 + n, 100, 100)}) for n, c in enumerate(site(20))]
    odd = [replace(cases[0], images={"map": Plain(100, 100, 250)}), *cases[1:]]
    aggregator = Federation([odd, cases, cases], minimum=10).aggregator
    suppress_small_cells(aggregator, [TARGET], ["map"], minimum=10)
    patients = aggregator.sum(CountColours(picture="map"))
    kept = aggregator.sum(SumAppearance(picture="map", patients=patients))
    assert sorted(patients[-64:])[-3:] == [0, 1, 59]
    assert np.count_nonzero(kept.mean[-64:]) == 1
    eighths = 8 * np.array([kept.mean / kept.spread, np.log2(kept.spread)])
    assert np.allclose(eighths, np.rint(eighths))
