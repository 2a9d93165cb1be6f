import numpy as np

from corneafed.data.folds import FOLDS, choose, fold_of


def test_folds_are_even_and_depend_on_the_key():
    folds, others = (np.array([fold_of(str(n), key) for n in range(5000)]) for key in (b"a", b"b"))
    assert np.abs(np.bincount(folds) - 5000 / FOLDS).max() < 100
    assert 0.17 < np.mean(folds == others) < 0.23


def test_the_choice_for_a_fold_ignores_its_own_losses():
    best, by_fold = choose(np.array([[9.0, 0], [0, 1], [0, 1], [0, 1], [0, 1]]))
    assert best == 1
    assert by_fold.tolist() == [0, 1, 1, 1, 1]
