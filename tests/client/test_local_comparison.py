import numpy as np
import pytest

from corneafed.client.local_comparison import compare_locally
from tests.evaluation.analyses.test_mix_ups import site_with


def compared(truth, federated, alone):
    scored, one_hot = np.ones(len(truth), bool), np.eye(3)
    return compare_locally(site_with(truth), "kind", scored, one_hot[federated], one_hot[alone])


def test_a_class_of_two_patients_is_counted_but_is_in_no_figure():
    truth = np.repeat([0, 1, 2], [30, 2, 30])
    answers = np.where(truth == 1, 0, truth)
    found = compared(truth, answers, answers)
    assert (found.figures.federated.value, found.figures.patients) == (1, 60)
    assert (found.classes["b"].answers, found.classes["b"].measured) == ([2, 0, 0], False)


@pytest.mark.parametrize("sizes", [[60, 0, 0], [60, 2, 9], [3, 3, 3]])
def test_there_is_no_figure_without_two_classes_of_ten(sizes):
    truth = np.repeat([0, 1, 2], sizes)
    found = compared(truth, truth, 0 * truth)
    assert (found.figures, found.verdict) == (None, None)


def test_a_model_is_the_better_only_beyond_noise_and_chance_and_on_every_class():
    truth = np.arange(90) % 3
    wrong, one_class, two = (truth + 1) % 3, 0 * truth, truth % 2
    assert compared(truth, truth, one_class).verdict == "federated"
    assert compared(truth, one_class, truth).verdict == "alone"
    assert compared(truth, truth, np.where(np.arange(90) < 2, wrong, truth)).verdict == "unclear"
    assert compared(truth, one_class, wrong).verdict == "neither learned"
    assert compared(truth, wrong, one_class).verdict == "neither learned"
    assert compared(two, 2 * two, two).verdict == "alone lacks a class"
