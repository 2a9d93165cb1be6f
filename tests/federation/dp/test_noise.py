import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from corneafed.federation.contributions import Gram, Products, Rows, Tally
from corneafed.federation.dp.noise import (
    LARGEST_DEVIATION,
    clipped_sums,
    gaussian,
    noised,
    poisson_sample,
)
from corneafed.federation.secure_aggregation import SCALE

# The noise cannot be seeded, so each check on it would fail by chance less than once in 1e8 runs.
RARE = 1e-9


def every_kind(patients, values):
    cells = (np.arange(len(patients)) % 2,)
    return [
        Rows(patients, values),
        Products(patients, values, values[:, :2]),
        Gram(patients, values),
        Tally(patients, cells, (2,)),
    ]


def flat(patients, values, bound):
    sums = clipped_sums(every_kind(patients, values), np.unique(patients), bound)
    return np.concatenate([each.ravel() for each in sums])


@given(arrays(float, (7, 3), elements=st.floats()), st.floats(0.001, 1000))
def test_a_patient_adds_at_most_the_bound_over_all_rows_and_arrays(patient_rows, bound):
    others = np.random.default_rng(0).normal(size=(6, 3))
    patients = np.array([0, 0, 1, 2, 2, 3, *[9] * 7])
    added = flat(patients, np.vstack([others, patient_rows]), bound) - flat(
        patients[:6], others, bound
    )
    assert sum(int(each) ** 2 for each in added) <= (bound * SCALE) ** 2
    assert np.isfinite(patient_rows).all() or not added.any()


def test_contributions_within_the_bound_are_only_rounded():
    patients, values = np.array([0, 0, 1]), np.random.default_rng(0).normal(size=(3, 3))
    exact = np.concatenate([each.total().ravel() for each in every_kind(patients, values)])
    assert flat(patients, values, 100) / SCALE == pytest.approx(exact, abs=2 / SCALE)


def test_the_noise_is_standard_normal():
    draws = gaussian((500, 400)).ravel()
    assert stats.kstest(draws, "norm").pvalue > RARE
    assert draws.var() == pytest.approx(1, abs=6 * np.sqrt(2 / len(draws)))


def test_no_seed_repeats_the_noise_or_the_sample():
    def draw():
        np.random.seed(0)  # noqa: NPY002
        return gaussian((4,)).tolist(), poisson_sample(200, 0.5).tolist()

    assert all(one != other for one, other in zip(draw(), draw(), strict=True))


def test_patients_are_sampled_at_the_rate():
    assert stats.binomtest(int(poisson_sample(100_000, 0.25).sum()), 100_000, 0.25).pvalue > RARE


@pytest.mark.parametrize("deviation", [1, 16, 1e3, 1e5, LARGEST_DEVIATION])
def test_no_allowed_noise_leaves_a_trace_of_the_sum_in_its_low_bits(deviation):
    values = noised(np.full(200_000, 37), deviation)
    assert stats.chisquare(np.bincount(values % 64)).pvalue > RARE
    assert values.std() == pytest.approx(deviation * SCALE, rel=0.02)
