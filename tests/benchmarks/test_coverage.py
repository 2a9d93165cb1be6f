from typing import get_args

import numpy as np
import pytest

from benchmarks import mix_ups
from benchmarks.coverage import EPSILONS, FIRST_SEED, RUNS, Coverage, Labels, Outcome, coverage
from corneafed.evaluation.results import Estimate


def test_a_withheld_figure_counts_as_neither_covered_nor_missed():
    shown = Estimate(value=0.5, low=0.4, high=0.6)
    found = Coverage.of([Outcome("", shown, 0.45), Outcome("", shown, 0.7), Outcome("", None, 0)])
    assert (found.shown, found.covered, found.withheld) == (2, 0.5, pytest.approx(1 / 3))


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", EPSILONS)
@pytest.mark.parametrize("labels", get_args(Labels))
def test_intervals_cover_the_truth_and_shuffled_labels_average_chance(labels, epsilon):
    figures = coverage(range(FIRST_SEED, FIRST_SEED + RUNS), labels, epsilon)
    shown = [each for each in figures.values() if each.shown]
    assert np.average([it.covered for it in shown], weights=[it.shown for it in shown]) >= 0.9
    for each in shown:
        # Noise is never seeded, so one figure may fall short by two standard errors of a share.
        assert each.covered >= 0.9 - 2 * (0.09 / each.shown) ** 0.5
        if labels == "shuffled":
            assert each.reported == pytest.approx(each.truth, abs=0.045 if epsilon == 1 else 0.025)
    assert max(each.shown for each in shown) >= RUNS / 2


@pytest.mark.slow
def test_shuffled_labels_average_chance_where_the_steps_converge():
    for each in coverage(range(FIRST_SEED, FIRST_SEED + 30), "shuffled", 20).values():
        assert each.reported == pytest.approx(each.truth, abs=0.03)


@pytest.mark.slow
def test_a_site_with_swapped_labels_is_told_and_honest_sites_seldom_are():
    seeds = range(FIRST_SEED, FIRST_SEED + 20)
    told = np.array([mix_ups.told(seed, "first and last class swapped", None) for seed in seeds])
    assert told[:, 0].mean() >= 0.7
    assert told[:, 1:].mean() <= 0.02
